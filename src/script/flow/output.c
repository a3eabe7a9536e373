// Buffered output, and the window of the last events.
#include "script/flow/output.h"

#include <errno.h>
#include <stdarg.h>

#include "base/text.h"

char *output_grow(struct output *output, size_t size)
{
	if (vector_reserve(&output->text, output->text.count + size + 1))
		return output->text.items + output->text.count;
	output->error = ENOMEM;
	return NULL;
}

void put_decimal(struct output *output, uint64_t number, size_t width)
{
	char digits[] = "                    ", *end = digits + strlen(digits);
	char *at = decimal_before(end, number);
	at = MIN(at, end - width);
	put_bytes(output, at, (size_t)(end - at));
}

void put_format(struct output *output, const char *format, ...)
{
	char text[512];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	put_string(output, text);
}

void output_trim(struct output *output)
{
	if (output->ends.count <= output->last)
		return;
	size_t dropped = output->ends.count - output->last,
	       size = output->ends.items[dropped - 1].at;
	memmove(output->text.items, output->text.items + size, output->text.count -= size);
	output->ends.count = output->last;
	for (size_t i = 0; i < output->last; i++) {
		output->ends.items[i] = output->ends.items[i + dropped];
		output->ends.items[i].at -= size;
	}
}

static void write_first(struct output *output, size_t size)
{
	if (size && !output->error &&
	    (fwrite(output->text.items, 1, size, output->out) != size || fflush(output->out) != 0))
		output->error = errno;
	vector_drop(&output->text, size);
}

void output_end_event(struct output *output, uint64_t time_ns)
{
	if (likely(!output->last)) {
		if (output->text.count >= OUTPUT_FLUSH_BYTES)
			write_first(output, output->text.count - output->retractable_bytes);
		return;
	}
	if (!vector_push(&output->ends,
			 (struct event_end){ output->text.count, time_ns, output->owner }))
		output->error = ENOMEM;
	if (output->ends.count > 2 * output->last && output->text.count >= OUTPUT_FLUSH_BYTES)
		output_trim(output);
}

uint64_t output_kept_since(const struct output *output)
{
	if (output->ends.count < output->last)
		return 0;
	return MAX(output->ends.items[output->ends.count - output->last].time_ns, 1);
}

void output_flush(struct output *output)
{
	if (output->last)
		output_trim(output);
	write_first(output, output->text.count);
	output->ends.count = output->retractable_bytes = 0;
}

void output_retract(struct output *output)
{
	if (!output->retractable_bytes || output->error)
		return;
	output->text.count -= output->retractable_bytes;
	output->ends.count -= output->last != 0;
	output->retractable_bytes = 0;
}

void output_fini(struct output *output)
{
	vector_fini(&output->text);
	vector_fini(&output->ends);
}
