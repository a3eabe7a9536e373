// From a table of options to getopt's, and to the help.
#include "cli/syntax.h"

#include <assert.h>
#include <string.h>

#include "cli/cli.h"

#define TEXT_COLUMN 25
#define FIRST_LONG_CODE 0x100 // getopt gives this plus the index of an entry, or else a letter

static struct syntax_entry read_row(const struct option_row *row)
{
	struct syntax_entry entry = { row, .value = "" };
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

static void add_rows(const struct option_row *row, struct syntax_entries *entries)
{
	for (; row->term || row->text || row->group; row++) {
		assert(entries->count < MAX_SYNTAX_ROWS);
		if (row->group)
			add_rows(row->group, entries);
		else
			entries->items[entries->count++] = read_row(row);
	}
}

void syntax_list(const struct syntax *syntax, struct syntax_entries *entries)
{
	entries->count = 0;
	add_rows(syntax->rows, entries);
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

void syntax_print_help(FILE *out, const struct syntax_entries *entries)
{
	int column = 0;
	for (const struct syntax_entry *entry = entries->items;
	     entry < entries->items + entries->count; entry++) {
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

static void make_tables(const struct syntax_entries *entries, struct getopt_tables *tables)
{
	*tables = (struct getopt_tables){ "+:h", { { "help", no_argument, NULL, 'h' } } };
	char *letter = strchr(tables->letters, '\0');
	struct option *option = tables->options + 1;
	for (const struct syntax_entry *entry = entries->items;
	     entry < entries->items + entries->count; entry++) {
		int code = FIRST_LONG_CODE + (int)(entry - entries->items);
		if (*entry->name)
			*option++ = (struct option){ entry->name, entry->has_arg, NULL, code };
		if (entry->letter)
			*letter++ = entry->letter;
		if (entry->letter && entry->has_arg)
			*letter++ = ':';
	}
}

static const struct syntax_entry *find_entry(const struct syntax_entries *entries, int code)
{
	if (code >= FIRST_LONG_CODE)
		return &entries->items[code - FIRST_LONG_CODE];
	for (size_t i = 0; i < entries->count; i++) {
		if (entries->items[i].letter == code)
			return &entries->items[i];
	}
	return NULL;
}

static syntax_reader *help_reader; // only within command_describe()
static void *help_listener;

void command_describe(const struct command *command, syntax_reader *reader, void *listener)
{
	help_reader = reader;
	help_listener = listener;
	command->run(2, (char *[]){ (char *)command->name, "--help", NULL });
	help_reader = NULL;
}

int parse_options(const struct syntax *syntax, void *context, int argc, char **argv)
{
	if (help_reader) {
		help_reader(help_listener, syntax, context);
		return EXIT_OK;
	}
	struct syntax_entries entries;
	struct getopt_tables tables;
	syntax_list(syntax, &entries);
	make_tables(&entries, &tables);
	for (;;) {
		struct ptsight_error error;
		const char *word = argv[optind];
		int code = getopt_long(argc, argv, tables.letters, tables.options, NULL);
		if (code == -1)
			return -1;
		if (code == 'h') {
			syntax_print_help(stdout, &entries);
			return EXIT_OK;
		}
		if (code == ':')
			return say_usage(argv[0], "%s needs a value", word);
		const struct syntax_entry *entry = find_entry(&entries, code);
		if (!entry)
			return say_usage(argv[0], "unknown option %s", word);
		if (syntax->take(context, entry->row->code, optarg, &error) < 0)
			return say_usage(argv[0], "--%s: %s", entry->name, error.message);
	}
}
