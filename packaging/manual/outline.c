// From a command's table to the parts of its page. CONTRIBUTING.md has the layout of the prose.
#include "outline.h"

#include <ctype.h>
#include <stdarg.h>

#include "base/cleanup.h"
#include "base/text.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define NAME_LETTERS LOWER "0123456789-"
#define LONG_OPTION_INDENT 6 // a line that is indented further belongs to the row above

static PRINTF(2) char *keep(struct outline *outline, const char *format, ...)
{
	static char nothing[1];
	char *text;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	char *kept = length < 0 ? NULL : arena_copy(&outline->strings, text, (size_t)length);
	if (length >= 0)
		free(text);
	outline->failed |= !kept;
	return kept ?: nothing;
}

/** Tells whether @word is in @text, and not only as a part of a longer name. */
static bool has_word(const char *text, const char *word)
{
	for (const char *at = text; (at = strstr(at, word)); at++)
		if ((at == text || !strchr(NAME_LETTERS, at[-1])) &&
		    !strspn(at + strlen(word), NAME_LETTERS))
			return true;
	return false;
}

/** Tells whether @flag, which is "-x" or "--name" and then anything, takes the next word. */
static bool needs_value(const struct outline *outline, const char *flag)
{
	size_t length = strspn(flag, NAME_LETTERS UPPER);
	vector_each(option, &outline->options)
		if (flag[1] != '-' ? option->letter == flag[1]
				   : strlen(option->name) + 2 == length &&
					     starts_with(flag + 2, option->name))
			return option->has_arg == required_argument;
	return false;
}

/** @previous is the part before @line, and @rest is the help after it. */
static struct help_part read_line(struct outline *outline, enum part_kind previous, char *line,
				  const char *rest)
{
	char *text = line + strspn(line, " "), *gap = strstr(text, "  ");
	if (!*text)
		return (struct help_part){ PART_BREAK };
	if (previous == PART_USAGE)
		return (struct help_part){ PART_USAGE, strstr(text, "ptsight ") ?: text };
	if (text == line && previous == PART_BREAK && strchr(text, '\0')[-1] == ':' && *rest == ' ')
		return (struct help_part){ PART_HEADING,
					   keep(outline, "%.*s", (int)strlen(text) - 1, text) };
	if (text == line)
		return (struct help_part){ PART_PROSE, text };
	if (gap && !starts_with(text, "ptsight "))
		return (struct help_part){ PART_ROW, gap + strspn(gap, " "),
					   keep(outline, "%.*s", (int)(gap - text), text), "" };
	return (struct help_part){ PART_LITERAL, text };
}

/** Adds the lines of @text. With @is_below they follow an option's first line. */
static void read_lines(struct outline *outline, const char *text, bool is_below, const char *next)
{
	for (char *rest = keep(outline, "%s", text); rest && *rest && !outline->failed;) {
		char *line = strsep(&rest, "\n");
		struct help_part *last = outline->parts.count ? vector_last(&outline->parts) : NULL;
		enum part_kind previous = last ? last->kind : PART_USAGE;
		size_t indent = strspn(line, " ");
		bool goes_on = (previous == PART_ROW || previous == PART_CHOICE) &&
			       (is_below || indent > LONG_OPTION_INDENT);
		if (goes_on && !strstr(line + indent, "  ")) {
			last->text = keep(outline, "%s%s%s", last->text, *last->text ? " " : "",
					  line + indent);
			continue;
		}
		struct help_part part =
			read_line(outline, previous, is_below ? keep(outline, " %s", line) : line,
				  rest && *rest ? rest : next);
		if (goes_on && part.kind == PART_ROW)
			part.kind = PART_CHOICE;
		outline->failed |= !vector_push(&outline->parts, part);
	}
}

static void read_parts(struct outline *outline, const struct command_line *line)
{
	const char *shared = ""; // the terms that share this row's text
	for (size_t i = 0; i < line->count; i++) {
		const struct syntax_entry *entry = &line->entries[i];
		const struct option_row *row = entry->row;
		if (!row->term)
			read_lines(outline, row->text, false, i + 1 < line->count ? " " : "");
		if (!*entry->name || row->is_hidden)
			continue;
		const char *term =
			keep(outline, "%s%.*s", shared, (int)(entry->value - row->term), row->term);
		shared = row->text ? "" : keep(outline, "%s, ", term);
		if (!row->text)
			continue;
		outline->failed |= !vector_push(
			&outline->parts, (struct help_part){ PART_ROW, "", term, entry->value });
		read_lines(outline, row->text, true, "");
	}
}

static enum value_kind kind_of_name(const char *name)
{
	static const struct {
		const char *name;
		enum value_kind kind;
	} kinds[] = { { "FILE", VALUE_FILE },
		      { "PATH", VALUE_FILE },
		      { "DIR", VALUE_FOLDER },
		      { "FOLDER", VALUE_FOLDER },
		      { "PID", VALUE_PID } };
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (starts_with(name, kinds[i].name))
			return kinds[i].kind;
	return VALUE_ANY;
}

/** Returns the words of @help that the option takes. */
static struct value try_words(struct outline *outline, const struct binding *binding,
			      const char *help)
{
	struct ptsight_error refusal;
	const char *words = "";
	AUTO(free) void *field = calloc(1, binding->size);
	outline->failed |= !field;
	for (const char *at = help; field && *(at += strcspn(at, LOWER UPPER));) {
		size_t length = strspn(at, NAME_LETTERS UPPER);
		const char *word = keep(outline, "%.*s", (int)length, at);
		at += length;
		if (strspn(word, NAME_LETTERS) == length && !has_word(words, word) &&
		    binding->take(field, word, &refusal) >= 0)
			words = keep(outline, "%s%s%s", words, *words ? " " : "", word);
	}
	return (struct value){ VALUE_WORDS, words };
}

static void add_option(struct outline *outline, const struct syntax_entry *entry, const char *help)
{
	struct outline_option option = { keep(outline, "%s", entry->name), entry->letter,
					 entry->has_arg, "",
					 entry->value + strspn(entry->value, " [='") };
	const char *flag = keep(outline, "--%s", entry->name);
	vector_each(row, &outline->parts)
		if (!*option.text && row->kind == PART_ROW && has_word(row->term, flag))
			option.text = row->text;
	option.value = entry->row->binding.kind == BIND_WORD
			       ? try_words(outline, &entry->row->binding, help)
			       : (struct value){ kind_of_name(option.value_name) };
	outline->failed |= !vector_push(&outline->options, option);
}

/** Finds the first word of a usage line that is neither optional nor part of an option. */
static struct value read_operand(struct outline *outline, const char *usage)
{
	char *rest = keep(outline, "%s", usage);
	strsep(&rest, " "); // ptsight
	strsep(&rest, " "); // the command
	for (const char *word; (word = strsep(&rest, " "));) {
		if (strcmp(word, "--") == 0)
			return (struct value){ VALUE_PROGRAM };
		const char *flag = word + (*word == '[');
		if (*flag == '-' && needs_value(outline, flag))
			strsep(&rest, " ");
		else if (islower((unsigned char)*word))
			return (struct value){ VALUE_WORDS, word };
		else if (isupper((unsigned char)*word))
			return (struct value){ strcmp(word, "FUNCTION") ? VALUE_FILE : VALUE_ANY };
	}
	return (struct value){ VALUE_ANY };
}

int outline_init(struct outline *outline, const struct command *command,
		 struct ptsight_error *error)
{
	struct command_line line;
	*outline = (struct outline){ command };
	command_line_init(&line, command, NULL);
	read_parts(outline, &line);

	AUTO(free) char *help = NULL;
	size_t size;
	FILE *text = open_memstream(&help, &size);
	if (text)
		print_command_help(text, &line);
	outline->failed |= !text || fclose(text) != 0 ||
			   !vector_push(&outline->options,
					(struct outline_option){ "help", 'h', no_argument,
								 "Print the help", "VALUE" });
	entry_each(entry, &line)
		if (*entry->name && !entry->row->is_hidden && !outline->failed)
			add_option(outline, entry, help);
	if (outline->parts.count && outline->parts.items->kind == PART_USAGE)
		outline->operand = read_operand(outline, outline->parts.items->text);
	if (outline->failed)
		return fail_no_memory(error);
	return outline->parts.count ? 0 : fail(error, EINVAL, "%s has no help", command->name);
}

void outline_fini(struct outline *outline)
{
	vector_fini(&outline->parts);
	vector_fini(&outline->options);
	arena_fini(&outline->strings);
}
