// An observer that takes no notice of anything.
#include "trace/trace.h"

static void on_moved(void *context, const struct move *move)
{
	(void)context, (void)move;
}

static void on_spent(void *context, spent_t spent)
{
	(void)context, (void)spent;
}

static void on_hinted(void *context, uint64_t payload)
{
	(void)context, (void)payload;
}

static void on_lost(void *context, enum gap_kind kind)
{
	(void)context, (void)kind;
}

static void on_spun(void *context)
{
	(void)context;
}

static bool on_thread_started(void *context, struct trace_thread *thread)
{
	thread->context = context;
	return true;
}

static bool on_program_ended(void *context, struct trace_thread *thread, bool for_good)
{
	(void)context, (void)thread, (void)for_good;
	return true;
}

static bool on_mapped(void *context, const struct mapping *mapping)
{
	(void)context, (void)mapping;
	return true;
}

struct observer bare_observer(void *context, struct listener listener)
{
	listener.moved = listener.moved ?: on_moved;
	listener.spent = listener.spent ?: on_spent;
	listener.hinted = listener.hinted ?: on_hinted;
	listener.lost = listener.lost ?: on_lost;
	listener.spun = listener.spun ?: on_spun;
	return (struct observer){ context, listener, on_thread_started, on_program_ended,
				  on_mapped };
}
