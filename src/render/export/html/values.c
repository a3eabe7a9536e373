// JSON values that are safe within a script element.
#include "base/text.h"
#include "render/export/html/page.h"
#include "symbol/short_name.h"

void page_put_text(struct page *page, const char *text)
{
	size_t room = text ? (strlen(text) + 1) * MAX_ESCAPE_BYTES : 0;
	page->failed |= !vector_reserve(&page->escaped, room);
	if (!text || page->failed) {
		fputs("null", page->out);
		return;
	}
	text_escape(page->escaped.items, room, text);
	putc_unlocked('"', page->out);
	for (const char *at = page->escaped.items; *at; at++) {
		// Only a '<' could end the element, or start a comment in it.
		if (*at == '<' || *at == '"' || *at == '\\')
			fprintf(page->out, "\\u%04x", *at);
		else
			putc_unlocked(*at, page->out);
	}
	putc_unlocked('"', page->out);
}

void page_put_count(struct page *page, const char *before, bool is_known, uint64_t count)
{
	fprintf(page->out, is_known ? "%s%lu" : "%snull", before, count);
}

void page_split_cost(const struct page *page, const struct cost *cost,
		     uint64_t metrics[PAGE_METRICS])
{
	const struct summary *summary = page->summary;
	uint64_t call_ns =
		summary->facts.has_fine_time ? summary_spent_ns(summary, cost->spent) : 0;
	memcpy(metrics,
	       (uint64_t[PAGE_METRICS]){ cost->instructions, cost->time.cpu_ns, cost->time.wait_ns,
					 cost->time.kernel_ns, cost->spent[SPENT_CYCLES], call_ns,
					 cost->branches },
	       sizeof(uint64_t[PAGE_METRICS]));
}

void page_put_cost(struct page *page, const char *before, struct cost cost)
{
	uint64_t metrics[PAGE_METRICS];
	size_t count = PAGE_METRICS;
	page_split_cost(page, &cost, metrics);
	while (count && !metrics[count - 1])
		count--;
	fprintf(page->out, "%s[", before);
	for (size_t i = 0; i < count; i++)
		page_put_count(page, i ? "," : "", true, metrics[i]);
	putc(']', page->out);
}

void page_put_short_name(struct page *page, const char *name)
{
	const char *last = name_last_part(name);
	AUTO(free) char *scopes = strndup(name, (size_t)(last - name));
	page->failed |= !scopes;
	putc(',', page->out);
	page_put_text(page, scopes);
	putc(',', page->out);
	page_put_text(page, last);
}
