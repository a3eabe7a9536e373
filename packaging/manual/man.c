// A command's man page, in the macros of man(7).
#include <ctype.h>

#include "base/text.h"
#include "writers.h"

/** Writes @character so that it is printed as it would be typed. */
static void put_character(FILE *out, char character)
{
	static const char special[] = "\\-'`\"~^";
	static const char *const escapes[] = { "\\e",	"\\-",	 "\\(aq", "\\(ga",
					       "\\(dq", "\\(ti", "\\(ha" };
	const char *found = strchr(special, character);
	if (found)
		fputs(escapes[found - special], out);
	else
		putc(character, out);
}

static void put_text(FILE *out, const char *text)
{
	if (*text == '.')
		fputs("\\&", out);
	for (; *text; text++) {
		put_character(out, *text);
		if (*text == ',' && isalpha((unsigned char)text[1]))
			fputs("\\:", out); // a long list may be broken here
	}
}

/** What is to be typed as it stands is bold, and a name in capitals is italic. */
static void put_syntax(FILE *out, const char *text)
{
	char font = 'R';
	for (const char *at = text; *at; at++) {
		bool is_letter = at > text && at[-1] == '-';
		char wanted = strchr("[].,: ", *at)			  ? 'R'
			      : isupper((unsigned char)*at) && !is_letter ? 'I'
									  : 'B';
		if (wanted != font)
			fprintf(out, "\\f%c", font = wanted);
		put_character(out, *at);
	}
	if (font != 'R')
		fputs("\\fR", out);
}

static void put_line(FILE *out, const char *before, const char *text, const char *after)
{
	fputs(before, out);
	put_text(out, text);
	fprintf(out, "\n%s", after);
}

static void put_name(FILE *out, const struct command *command)
{
	fputs(".TH PTSIGHT\\-", out);
	for (const char *at = command->name; *at; at++)
		put_character(out, (char)toupper((unsigned char)*at));
	fprintf(out, " 1 \"\" \"ptsight %s\" \"ptsight manual\"\n.nh\n.ad l\n", ptsight_version());
	fprintf(out, ".SH NAME\nptsight\\-%s \\- %c", command->name,
		tolower((unsigned char)*command->job));
	put_line(out, "", command->job + 1, ".SH SYNOPSIS\n");
}

struct page {
	FILE *out;
	const char *section;
	bool needs_paragraph; // before any more prose
};

static void enter_section(struct page *page, const char *section)
{
	if (strcmp(page->section, section) == 0)
		return;
	fprintf(page->out, ".SH %s\n", section);
	page->section = section;
	page->needs_paragraph = false;
}

static void put_row(struct page *page, const struct help_part *row)
{
	if (*row->term == '-')
		enter_section(page, "OPTIONS");
	fputs(".TP\n", page->out);
	put_syntax(page->out, row->term);
	put_syntax(page->out, row->value);
	put_line(page->out, "\n", row->text, "");
	page->needs_paragraph = true;
}

static void put_heading(struct page *page, const char *text)
{
	bool is_example = starts_with(text, "Example");
	enter_section(page, is_example ? "EXAMPLES" : "OPTIONS");
	if (!is_example)
		put_line(page->out, ".SS ", text, "");
	page->needs_paragraph = false;
}

static void put_part(struct page *page, const struct help_part *part)
{
	FILE *out = page->out;
	bool is_text = part->kind == PART_PROSE || part->kind == PART_LITERAL;
	if (is_text && strcmp(page->section, "SYNOPSIS") == 0)
		enter_section(page, "DESCRIPTION");
	if (is_text && page->needs_paragraph)
		fputs(".PP\n", out);
	page->needs_paragraph = part->kind == PART_BREAK;

	switch (part->kind) {
	case PART_USAGE:
		fputs(".nf\n", out);
		put_syntax(out, part->text);
		fputs("\n.fi\n", out);
		break;
	case PART_BREAK:
		break;
	case PART_PROSE:
		put_line(out, "", part->text, "");
		break;
	case PART_HEADING:
		put_heading(page, part->text);
		break;
	case PART_ROW:
		put_row(page, part);
		break;
	case PART_CHOICE:
		fputs(".RS\n", out);
		put_row(page, part);
		fputs(".RE\n", out);
		break;
	case PART_LITERAL: // filled, so that a long one wraps on a narrow terminal
		put_line(out, ".RS 2\n", part->text, ".RE\n");
		break;
	}
}

void write_man_page(FILE *out, const struct outline *outline)
{
	struct page page = { out, "SYNOPSIS" };
	put_name(out, outline->command);
	vector_each(part, &outline->parts)
		put_part(&page, part);
	fputs(".SH SEE ALSO\n.BR ptsight (1)\n", out);
}

void write_man_row(FILE *out, const struct outline *outline)
{
	fprintf(out, ".TP\n.BR ptsight\\-%s (1)\n", outline->command->name);
	put_line(out, "", outline->command->job, "");
}
