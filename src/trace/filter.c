// The address filter that a trace was recorded with.
#include "trace/parts.h"

#define SEPARATORS " ,\n"

static int parse_range(struct trace *trace, const char *action, const char *text,
		       struct ptsight_error *error)
{
	struct filter_range range = { .stops = strcmp(action, "filter") != 0 };
	char *at;
	range.start = strtoull(text, &at, 0);
	range.end = range.start + (*at == '/' ? strtoull(at + 1, &at, 0) : 1);
	bool is_known = !range.stops || !strcmp(action, "stop") || !strcmp(action, "tracestop");
	if (!is_known || at == text || (*at && *at != '@'))
		return fail(error, EINVAL,
			    "cannot understand the trace's filter at '%s'; write it as "
			    "'filter 0xSTART/0xSIZE[@FILE]'",
			    action);
	if ((*at && !(range.path = strdup(at + 1))) || !vector_push(&trace->filter, range)) {
		free(range.path);
		return fail_no_memory(error);
	}
	return 0;
}

int filter_parse(struct trace *trace, const char *text, struct ptsight_error *error)
{
	AUTO(free) char *copy = strdup(text);
	TRY_MEMORY(copy, error);
	char *rest;
	for (char *action = strtok_r(copy, SEPARATORS, &rest); action;
	     action = strtok_r(NULL, SEPARATORS, &rest)) {
		const char *range = strtok_r(NULL, SEPARATORS, &rest);
		TRY(parse_range(trace, action, range ? range : "", error));
	}
	return 0;
}

bool filter_leaves_out(void *stream, struct decoder *decoder, uint64_t vaddr)
{
	const struct trace *trace = ((struct stream *)stream)->trace;
	struct mapping mapping = { 0 };
	bool is_mapped =
		space_find(decoder->view.space, vaddr, decoder->view.time_ns, true, &mapping);
	bool has_choice = false, is_chosen = false;
	vector_each(range, &trace->filter) {
		uint64_t at = range->path ? vaddr - mapping.bias : vaddr;
		bool holds = at >= range->start && at < range->end &&
			     (!range->path || (is_mapped && mapping.module &&
					       !strcmp(range->path, mapping.module->path)));
		if (holds && range->stops)
			return true;
		has_choice |= !range->stops;
		is_chosen |= holds;
	}
	return has_choice && !is_chosen;
}

void filter_fini(struct trace *trace)
{
	vector_each(range, &trace->filter)
		free(range->path);
	vector_fini(&trace->filter);
}
