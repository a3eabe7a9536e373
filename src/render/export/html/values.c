// JSON values that are safe within a script element.
#include "base/text.h"
#include "render/export/html/page.h"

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
