// The lines that several commands share, and those of the instruction log.
#include "base/text.h"
#include "debug/tracer/log.h"
#include "debug/tracer/request.h"

#define BATCH_ENTRIES 64
#define SYMBOL_COLUMNS 36

void print_thread(const struct request *request, const struct ptsight_thread *thread)
{
	const struct lifeline *known = tracer_find(request->tracer, thread->tid);
	fprintf(request->out, "thread #%u: tid = %u", thread->index, thread->tid);
	if (known && *known->name) {
		fputs(", name = '", request->out);
		text_print(request->out, known->name);
		fputc('\'', request->out);
	}
	fputc('\n', request->out);
}

void print_gap(FILE *out, const char *reason)
{
	print_line(out, "  -- gap: %s", reason);
}

size_t print_symbol(FILE *out, const char *module, const char *function, int64_t offset)
{
	text_print(out, module);
	fputc('`', out);
	text_print(out, function);
	int rest = offset ? fprintf(out, "%c%#lx", offset < 0 ? '-' : '+', labs(offset)) : 0;
	return text_columns(module) + 1 + text_columns(function) + (size_t)MAX(rest, 0);
}

static void print_instruction(FILE *out, const struct ptsight_log_entry *entry, int offset_digits)
{
	fprintf(out, "  %*lu  0x%016lx  ", offset_digits, entry->offset, entry->vaddr);
	size_t columns = print_symbol(out, entry->module, entry->function, entry->function_offset);
	fprintf(out, "%*s  %s\n", (int)(SYMBOL_COLUMNS - MIN(columns, SYMBOL_COLUMNS)), "",
		entry->text);
}

int show_log(const struct request *request, struct lifeline *thread, struct ptsight_error *error)
{
	const struct ptsight_log_options options = { sizeof(options), request->offset,
						     request->count };
	AUTO(ptsight_log) struct ptsight_log *log = NULL;
	TRY(ptsight_log_open(request->tracer, thread->tid, &options, &log, error));

	struct ptsight_log_entry entries[BATCH_ENTRIES];
	int digits = 0;
	bool is_empty = true;
	ssize_t count;
	while ((count = ptsight_log_read(log, entries, sizeof(*entries), BATCH_ENTRIES, error)) >
	       0) {
		is_empty = false;
		for (const struct ptsight_log_entry *entry = entries; entry < entries + count;
		     entry++) {
			if (entry->gap) {
				print_gap(request->out, entry->gap);
				continue;
			}
			digits = digits ? digits : snprintf(NULL, 0, "%lu", entry->offset);
			print_instruction(request->out, entry, digits);
		}
	}
	if (is_empty)
		fputs(NOTHING_YET, request->out);
	return (int)count;
}
