// From a table of options to getopt's, and to the help.
#include "cli/syntax.h"

#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "base/vector.h"
#include "cli/cli.h"

#define TEXT_COLUMN 25
#define FIRST_LONG_CODE 0x100 // getopt gives this plus the index of an entry, or else a letter

static struct syntax_entry read_row(const struct option_row *row, size_t offset)
{
	struct syntax_entry entry = { row, offset, .value = "" };
	const char *name = row->term ? strstr(row->term, "--") : NULL;
	if (row->term && name != row->term)
		entry.letter = row->term[1];
	if (!name)
		return entry;
	name += strlen("--");
	entry.value = name + strcspn(name, " =[");
	snprintf(entry.name, sizeof(entry.name), "%.*s", (int)(entry.value - name), name);
	entry.has_arg = *entry.value == '[' || row->may_lack_value ? optional_argument
			: *entry.value				   ? required_argument
								   : no_argument;
	return entry;
}

static void add_rows(struct command_line *line, const struct option_row *row, size_t offset)
{
	for (; row->term || row->text || row->binding.rows; row++) {
		assert(line->count < MAX_SYNTAX_ROWS);
		if (row->binding.rows)
			add_rows(line, row->binding.rows, offset + row->binding.offset);
		else
			line->entries[line->count++] = read_row(row, offset + row->binding.offset);
	}
}

void command_line_init(struct command_line *line, const struct command *command, char **words)
{
	*line = (struct command_line){ command, words };
	add_rows(line, command->rows, 0);
}

/** Prints the lines of an option's @text, after a term that has reached @column. */
static void print_text(FILE *out, const char *text, int column)
{
	if (column >= TEXT_COLUMN) {
		putc('\n', out);
		column = 0;
	}
	for (; *text; column = 0) {
		int length = (int)strcspn(text, "\n");
		fprintf(out, "%*s%.*s\n", TEXT_COLUMN - column, "", length, text);
		text += length + (text[length] != '\0');
	}
}

void print_command_help(FILE *out, const struct command_line *line)
{
	int column = 0;
	entry_each(entry, line) {
		const struct option_row *row = entry->row;
		if (!row->term)
			fputs(row->text, out);
		if (!row->term || row->is_hidden)
			continue;
		column += fprintf(out, "%s%s",
				  column	  ? ", "
				  : entry->letter ? "  "
						  : "      ",
				  row->term);
		if (row->text) {
			print_text(out, row->text, column);
			column = 0;
		}
	}
}

/** What getopt_long() takes. */
struct getopt_tables {
	char letters[2 * MAX_SYNTAX_ROWS + sizeof("+:h")];
	struct option options[MAX_SYNTAX_ROWS + 2];
};

static void make_tables(const struct command_line *line, struct getopt_tables *tables)
{
	*tables = (struct getopt_tables){ "+:h", { { "help", no_argument, NULL, 'h' } } };
	char *letter = strchr(tables->letters, '\0');
	struct option *option = tables->options + 1;
	entry_each(entry, line) {
		int code = FIRST_LONG_CODE + (int)(entry - line->entries);
		bool is_new = *entry->name;
		for (const struct option *earlier = tables->options; earlier < option; earlier++)
			is_new &= strcmp(earlier->name, entry->name) != 0;
		if (is_new)
			*option++ = (struct option){ entry->name, entry->has_arg, NULL, code };
		if (entry->letter)
			*letter++ = entry->letter;
		if (entry->letter && entry->has_arg)
			*letter++ = ':';
	}
}

static struct syntax_entry *find_entry(struct command_line *line, int code)
{
	if (code >= FIRST_LONG_CODE)
		return &line->entries[code - FIRST_LONG_CODE];
	entry_each(entry, line)
		if (entry->letter == code)
			return entry;
	return NULL;
}

static int take_value(const struct binding *binding, void *field, const char *value,
		      struct ptsight_error *error)
{
	uint64_t number = 0; // a narrower field has its low bytes
	switch (binding->kind) {
	case BIND_FLAG:
		number = true;
		break;
	case BIND_ONE_OF:
		memcpy(&number, field, binding->size);
		if (number && number != binding->least)
			return fail(error, EINVAL, "%s", binding->conflict);
		number = binding->least;
		break;
	case BIND_COUNT:
		TRY(parse_count(value, binding->least, binding->most, &number, error));
		break;
	case BIND_SIZE:
		TRY(parse_size(value, binding->least, binding->most, &number, error));
		break;
	case BIND_SECONDS:
		TRY(parse_seconds(value, (double)binding->least / NS_PER_SECOND, &number, error));
		break;
	case BIND_DECIMAL:
		return parse_decimal(value, 0, (double)binding->most, field, error);
	case BIND_TEXT:
		*(const char **)field = value ?: "";
		return 0;
	case BIND_TEXTS: {
		VECTOR(const char *) *texts = field;
		return vector_push(texts, value) ? 0 : fail_no_memory(error);
	}
	default:
		return binding->take ? binding->take(field, value, error) : 0;
	}
	memcpy(field, &number, binding->size);
	return 0;
}

int parse_options(struct command_line *line, void *options, struct ptsight_error *error)
{
	struct getopt_tables tables;
	make_tables(line, &tables);
	char **argv = line->words - 1; // getopt skips a word, which it takes for a program's name
	int argc = 1, code;
	while (argv[argc])
		argc++;
	for (optind = 1;
	     (code = getopt_long(argc, argv, tables.letters, tables.options, NULL)) != -1;
	     line->words = argv + optind) {
		if (code == 'h') {
			print_command_help(stdout, line);
			return fail(error, EHELPED, "the help has been printed");
		}
		if (code == ':')
			return misuse(error, "%s needs a value", *line->words);
		struct syntax_entry *entry = find_entry(line, code);
		if (!entry)
			return misuse(error, "unknown option %s", *line->words);
		entry->is_given = true;
		if (take_value(&entry->row->binding, (char *)options + entry->offset, optarg,
			       error) < 0)
			return AS_MISUSE(add_context(error, "--%s", entry->name), error);
	}
	line->words = argv + optind;
	const char *advice = line->command->instead_of_operands;
	return *line->words && advice ? misuse(error, "unexpected '%s'; %s", *line->words, advice)
				      : 0;
}

int parse_operands(struct command_line *line, void *options, struct names *operands,
		   struct ptsight_error *error)
{
	for (;; line->words++) {
		TRY(parse_options(line, options, error));
		if (!*line->words)
			return 0;
		TRY_MEMORY(vector_push(&operands->all, *line->words), error);
	}
}

size_t count_given(const struct command_line *line, const char *names)
{
	size_t count = 0;
	entry_each(entry, line)
		count += entry->is_given &&
			 (!names || strstr(names, FORMATTED(" %s ", entry->name)));
	return count;
}
