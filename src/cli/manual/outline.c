// Reading a command's help. docs/install.md has the layout that this relies on.
#include "cli/manual/outline.h"

#include <ctype.h>
#include <stdarg.h>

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
static bool needs_value(const struct syntax *syntax, const char *flag)
{
	size_t length = strspn(flag, NAME_LETTERS UPPER);
	for (const struct option *option = syntax->options; option->name; option++)
		if (flag[1] != '-' ? option->val == flag[1]
				   : strlen(option->name) + 2 == length &&
					     starts_with(flag + 2, option->name))
			return option->has_arg == required_argument;
	return false;
}

/** Two spaces end a term, but a long one leaves room for only one, as there is before a value. */
static struct help_part read_option_row(struct outline *outline, const struct syntax *syntax,
					const char *line)
{
	const char *flag = line, *value;
	while (value = flag + strspn(flag, NAME_LETTERS UPPER), starts_with(value, ", -"))
		flag = value + strlen(", ");
	const char *end = value;
	if (*end == ' ' && end[1] != ' ' && needs_value(syntax, flag))
		end++;
	if (*end == '\'')
		end = strchrnul(end + 1, '\'');
	end += strcspn(end, " ");
	return (struct help_part){ PART_ROW, end + strspn(end, " "),
				   keep(outline, "%.*s", (int)(value - line), line),
				   keep(outline, "%.*s", (int)(end - value), value) };
}

/** @previous is the part before @line, and @rest is the help after it. */
static struct help_part read_line(struct outline *outline, const struct syntax *syntax,
				  enum part_kind previous, char *line, const char *rest)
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
	if (*text == '-' && previous != PART_PROSE)
		return read_option_row(outline, syntax, text);
	if (gap && !starts_with(text, "ptsight "))
		return (struct help_part){ PART_ROW, gap + strspn(gap, " "),
					   keep(outline, "%.*s", (int)(gap - text), text), "" };
	return (struct help_part){ PART_LITERAL, text };
}

static void read_parts(struct outline *outline, const struct syntax *syntax)
{
	enum part_kind previous = PART_USAGE;
	for (char *rest = keep(outline, "%s", syntax->help); rest && *rest && !outline->failed;) {
		char *line = strsep(&rest, "\n");
		size_t indent = strspn(line, " ");
		bool is_below = (previous == PART_ROW || previous == PART_CHOICE) &&
				indent > LONG_OPTION_INDENT;
		if (is_below && !strstr(line + indent, "  ")) {
			struct help_part *row = vector_last(&outline->parts);
			row->text = keep(outline, "%s%s%s", row->text, *row->text ? " " : "",
					 line + indent);
			continue;
		}
		struct help_part part = read_line(outline, syntax, previous, line, rest ?: "");
		if (is_below && part.kind == PART_ROW)
			part.kind = PART_CHOICE;
		outline->failed |= !vector_push(&outline->parts, part);
		previous = part.kind;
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

/** If the option does not take just anything, its values are the words of the help that it takes.
 */
static struct value try_words(struct outline *outline, const struct syntax *syntax, void *context,
			      int code)
{
	struct ptsight_error refusal;
	const char *words = "";
	if (syntax->take(context, code, "no-such-word", &refusal) >= 0)
		return (struct value){ VALUE_ANY };
	for (const char *at = syntax->help; *(at += strcspn(at, LOWER UPPER));) {
		size_t length = strspn(at, NAME_LETTERS UPPER);
		const char *word = keep(outline, "%.*s", (int)length, at);
		at += length;
		if (strspn(word, NAME_LETTERS) != length || has_word(words, word) ||
		    syntax->take(context, code, word, &refusal) < 0)
			continue;
		if (length == 1) // it takes letters, which spell a word only by chance
			return (struct value){ VALUE_ANY };
		words = keep(outline, "%s%s%s", words, *words ? " " : "", word);
	}
	return (struct value){ *words ? VALUE_WORDS : VALUE_ANY, words };
}

static void add_option(struct outline *outline, const struct syntax *syntax, void *context,
		       const struct option *from)
{
	bool is_help = from->val == 'h';
	bool has_letter = is_help || (from->val < 0x80 && isalnum(from->val) &&
				      strchr(syntax->letters, from->val));
	struct outline_option option = { from->name, has_letter ? (char)from->val : '\0',
					 from->has_arg, is_help ? "Print the help" : "", "VALUE" };
	const char *flag = keep(outline, "--%s", from->name);
	vector_each(row, &outline->parts) {
		if (row->kind != PART_ROW || !has_word(row->term, flag))
			continue;
		option.text = row->text;
		option.value_name = row->value + strspn(row->value, " [='");
		break;
	}
	if (from->has_arg != no_argument &&
	    (option.value.kind = kind_of_name(option.value_name)) == VALUE_ANY)
		option.value = try_words(outline, syntax, context, from->val);
	outline->failed |= !vector_push(&outline->options, option);
}

/** Finds the first word of a usage line that is neither optional nor part of an option. */
static struct value read_operand(struct outline *outline, const struct syntax *syntax,
				 const char *usage)
{
	char *rest = keep(outline, "%s", usage);
	strsep(&rest, " "); // ptsight
	strsep(&rest, " "); // the command
	for (const char *word; (word = strsep(&rest, " "));) {
		if (strcmp(word, "--") == 0)
			return (struct value){ VALUE_PROGRAM };
		const char *flag = word + (*word == '[');
		if (*flag == '-' && needs_value(syntax, flag))
			strsep(&rest, " ");
		else if (islower((unsigned char)*word))
			return (struct value){ VALUE_WORDS, word };
		else if (isupper((unsigned char)*word))
			return (struct value){ strcmp(word, "FUNCTION") ? VALUE_FILE : VALUE_ANY };
	}
	return (struct value){ VALUE_ANY };
}

static void describe(void *listener, const struct syntax *syntax, void *context)
{
	struct outline *outline = listener;
	read_parts(outline, syntax);
	for (const struct option *option = syntax->options; option->name; option++)
		add_option(outline, syntax, context, option);
	if (outline->parts.count && outline->parts.items->kind == PART_USAGE)
		outline->operand = read_operand(outline, syntax, outline->parts.items->text);
}

int outline_init(struct outline *outline, const struct command *command,
		 struct ptsight_error *error)
{
	*outline = (struct outline){ command };
	command_describe(command, describe, outline);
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
