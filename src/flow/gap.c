// The reason for one gap, in a few words.
#include "flow/decoder.h"

#define UNKNOWN_CODE "the code that ran is not known"

static const char *explain_missing_code(const struct decoder *decoder)
{
	struct mapping mapping;
	const struct view *view = &decoder->view;
	if (block_detail(decoder->graph, decoder->place.block)->class != BLOCK_NO_CODE)
		return "a return leads to a call that an earlier gap has hidden";
	uint64_t vaddr =
		decoder->place.bias + block_detail(decoder->graph, decoder->place.block)->start;
	if (!space_find(view->space, vaddr, view->time_ns, true, &mapping) ||
	    !mapping.module->problem.code)
		return UNKNOWN_CODE;
	return mapping.module->jit_pid
		       ? "generated code ran, which only the software recorder keeps"
		       : mapping.module->problem.message;
}

const char *gap_explain(enum gap_kind kind, const struct decoder *decoder)
{
	switch (kind) {
	case GAP_OVERFLOW:
		return "the CPU dropped packets";
	case GAP_BAD_PACKET:
		return "the packets are damaged";
	case GAP_MISSING_CODE:
		return decoder ? explain_missing_code(decoder) : UNKNOWN_CODE;
	case GAP_MISMATCH:
		return "the packets do not fit the code";
	case GAP_TRUNCATED:
		return "the kernel's ring of packets was full";
	case GAP_SIDEBAND:
		return "the kernel lost records of mappings or threads";
	case GAP_SNAPSHOT:
		return "what ran between the snapshots was not kept";
	default:
		return "some of the trace was lost";
	}
}
