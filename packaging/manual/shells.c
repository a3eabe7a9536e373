// A command's part of each shell's completion. The rest is in the templates, in packaging/.
#include "writers.h"

/** Writes @text for a place between single quotes, with a backslash before each of @special. */
static void put_quoted(FILE *out, const char *text, const char *special)
{
	for (; *text; text++)
		if (*text == '\'')
			fputs("'\\''", out);
		else
			fprintf(out, strchr(special, *text) ? "\\%c" : "%c", *text);
}

static void put_bash_value(FILE *out, const struct value *value)
{
	static const char *const kinds[] = {
		[VALUE_ANY] = "any",	   [VALUE_WORDS] = "words", [VALUE_FILE] = "file",
		[VALUE_FOLDER] = "folder", [VALUE_PID] = "pid",	    [VALUE_PROGRAM] = "program",
	};
	bool has_words = value->kind == VALUE_WORDS;
	fprintf(out, "'%s%s%s'", kinds[value->kind], has_words ? " " : "",
		has_words ? value->words : "");
}

void write_bash(FILE *out, const struct outline *outline)
{
	const char *name = outline->command->name;
	fprintf(out, "\tcommands+=(%s)\n\tif [[ $1 == %s ]]; then\n\t\toperand=", name, name);
	put_bash_value(out, &outline->operand);
	fputs("\n\t\toptions=(\n", out);
	vector_each(option, &outline->options) {
		fprintf(out, "\t\t\t[--%s]=", option->name);
		if (option->has_arg == no_argument)
			fputs("''", out);
		else
			put_bash_value(out, &option->value);
		putc('\n', out);
	}
	fputs("\t\t)\n", out);
	vector_each(option, &outline->options) {
		if (option->letter)
			fprintf(out, "\t\tletters[-%c]=--%s\n", option->letter, option->name);
		if (option->has_arg == optional_argument)
			fprintf(out, "\t\toptional[--%s]=1\n", option->name);
	}
	fputs("\tfi\n", out);
}

static void put_zsh_action(FILE *out, const struct value *value)
{
	static const char *const actions[] = {
		[VALUE_ANY] = " ",
		[VALUE_FILE] = "_files",
		[VALUE_FOLDER] = "_files -/",
		[VALUE_PID] = "_pids",
		[VALUE_PROGRAM] = "_ptsight_program",
	};
	if (value->kind == VALUE_WORDS)
		fprintf(out, ":(%s)", value->words);
	else
		fprintf(out, ":%s", actions[value->kind]);
}

/** Any option may be repeated. @joiner tells how its value may follow. */
static void put_zsh_option(FILE *out, const struct outline_option *option, const char *dashes,
			   const char *name, const char *joiner)
{
	fprintf(out, "\t\t\t'*%s%s%s[", dashes, name, option->has_arg ? joiner : "");
	put_quoted(out, option->text, "\\[]:");
	putc(']', out);
	if (option->has_arg) {
		fputs(option->has_arg == optional_argument ? "::" : ":", out);
		put_quoted(out, *option->value_name ? option->value_name : "VALUE", "\\:");
		put_zsh_action(out, &option->value);
	}
	fputs("'\n", out);
}

void write_zsh(FILE *out, const struct outline *outline)
{
	fprintf(out, "\tsubcommands+=('%s:", outline->command->name);
	put_quoted(out, outline->command->job, "");
	fprintf(out, "')\n\tif [[ $1 == %s ]]; then\n\t\tspecs=(\n", outline->command->name);
	vector_each(option, &outline->options) {
		bool is_optional = option->has_arg == optional_argument;
		put_zsh_option(out, option, "--", option->name, is_optional ? "=-" : "=");
		if (option->letter)
			put_zsh_option(out, option, "-", (char[]){ option->letter, '\0' },
				       is_optional ? "-" : "+");
	}
	enum value_kind kind = outline->operand.kind;
	if (kind != VALUE_ANY) {
		fprintf(out, "\t\t\t'%s",
			kind == VALUE_PROGRAM ? "(-)*::program"
			: kind == VALUE_FILE  ? "*:file"
					      : "1:kind");
		put_zsh_action(out, &outline->operand);
		fputs("'\n", out);
	}
	fputs("\t\t)\n\tfi\n", out);
}

static void put_fish_value(FILE *out, const struct value *value)
{
	static const char *const offers[] = {
		[VALUE_ANY] = " -f",
		[VALUE_FILE] = " -F",
		[VALUE_FOLDER] = " -f -a '(__fish_complete_directories)'",
		[VALUE_PID] = " -f -a '(__fish_complete_pids)'",
		[VALUE_PROGRAM] = " -f",
	};
	if (value->kind == VALUE_WORDS)
		fprintf(out, " -f -a '%s'", value->words);
	else
		fputs(offers[value->kind], out);
}

/** Lists the options whose value is the next word, so that a program can be told from one. */
static void put_fish_program(FILE *out, const struct outline *outline)
{
	fprintf(out, "set -g __ptsight_valued_%s", outline->command->name);
	vector_each(option, &outline->options) {
		if (option->has_arg == required_argument)
			fprintf(out, " --%s", option->name);
		if (option->has_arg == required_argument && option->letter)
			fprintf(out, " -%c", option->letter);
	}
	putc('\n', out);
}

void write_fish(FILE *out, const struct outline *outline)
{
	const char *name = outline->command->name;
	fprintf(out, "\ncomplete -c ptsight -n __ptsight_needs_command -a %s -d '", name);
	put_quoted(out, outline->command->job, "\\");
	fputs("'\n", out);
	if (outline->operand.kind == VALUE_PROGRAM) {
		put_fish_program(out, outline);
	} else if (outline->operand.kind != VALUE_ANY) {
		fprintf(out, "complete -c ptsight -n '__ptsight_is_in %s'", name);
		put_fish_value(out, &outline->operand);
		putc('\n', out);
	}
	vector_each(option, &outline->options) {
		fprintf(out, "complete -c ptsight -n '__ptsight_is_in %s' -l %s", name,
			option->name);
		if (option->letter)
			fprintf(out, " -s %c", option->letter);
		if (option->has_arg == required_argument)
			fputs(" -r", out);
		if (option->has_arg)
			put_fish_value(out, &option->value);
		fputs(" -d '", out);
		put_quoted(out, option->text, "\\");
		fputs("'\n", out);
	}
}
