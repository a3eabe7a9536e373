// What the files of the html export share. The page holds its figures as one JSON object, which
// only its own scripts read.
#pragma once

#include "render/export/export.h"
#include "render/export/roster.h"
#include "result/annotation.h"
#include "symbol/source_text.h"

struct page {
	FILE *out;
	const struct summary *summary;
	bool failed; // memory ran out

	struct roster roster; // the page counts its functions from 0
	struct source_texts sources;
	VECTOR(char) escaped;
};

// values.c

/** Puts @text as a string, as a terminal would show it; or null. */
void page_put_text(struct page *page, const char *text);

/** Puts @before, and @count or else null. */
void page_put_count(struct page *page, const char *before, bool is_known, uint64_t count);

// flame.c

/** Puts the key of the flame graph. */
void page_put_flame(struct page *page);

// code.c

/** Puts the key of the hottest functions' lines and instructions. */
void page_put_code(struct page *page);

// lines.c

/** Puts the keys of the source lines that the instructions of @function come from. */
void page_put_lines(struct page *page, uint32_t function, const struct annotation *annotation);
