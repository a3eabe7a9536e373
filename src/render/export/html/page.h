// What the files of the html export share. The page holds its figures as one JSON object, which
// only its own scripts read; figures.d.ts describes that.
#pragma once

#include "render/export/contexts.h"
#include "render/export/export.h"
#include "result/annotation.h"
#include "symbol/source_text.h"

struct page {
	FILE *out;
	const struct summary *summary;
	const struct display *display;
	bool failed; // memory ran out

	struct roster roster; // the page counts its functions from 0
	struct source_texts sources;
	VECTOR(char) escaped;
};

static inline void auto_page(struct page *page)
{
	auto_roster(&page->roster);
	source_texts_fini(&page->sources);
	vector_fini(&page->escaped);
}

/** Returns the id of the function of a @context that is not the root. */
static inline uint32_t page_function(const struct page *page, const struct context *context)
{
	return page->roster.rows.items[context->function - 1].function;
}

static inline bool page_has_task(const struct page *page, const struct context *context)
{
	return context->depth &&
	       page->summary->modules->functions.items[page_function(page, context)].is_task;
}

// values.c

#define PAGE_METRICS 7

/** Puts @text as a string, as a terminal would show it; or null. */
void page_put_text(struct page *page, const char *text);

/** Puts @before, and @count or else null. */
void page_put_count(struct page *page, const char *before, bool is_known, uint64_t count);

/** Stores the figures of @cost in the order of the page's metrics. */
void page_split_cost(const struct page *page, const struct cost *cost,
		     uint64_t metrics[PAGE_METRICS]);

/** Puts @before, and those as a list without the zeros at its end. */
void page_put_cost(struct page *page, const char *before, struct cost cost);

/** Puts a comma, and a short name as its scopes and its last part. */
void page_put_short_name(struct page *page, const char *name);

// run.c

/** Puts the object of a run. */
void page_put_run(struct page *page);

// flame.c

/** Puts the key of the flame graph, and those of scopes.c. */
void page_put_flame(struct page *page);

// scopes.c

/** Puts the keys of the costs of calls, and of the tables of each program and thread. */
void page_put_scopes(struct page *page, const struct contexts *of_programs,
		     const struct contexts *of_threads);

// code.c

/** Puts the key of the lines and instructions of the functions that matter most. */
void page_put_code(struct page *page);

// lines.c

/** Puts the keys of the source lines that the instructions of @function come from. */
void page_put_lines(struct page *page, uint32_t function, const struct annotation *annotation);
