// The decoder is given the loop's code and no other, so whatever else runs meanwhile is a gap.
#include "record/hardware/self_test.h"

#include <sys/syscall.h>

#include "record/hardware/plan.h"
#include "record/hardware/refusal.h"

#define RING_BYTES (256ul << 10) // some ten times what the loop needs

// Tracing resumes after the system call with a whole address, where the decoder can start. The
// pause keeps the CPU's own buffer from overflowing.
_Static_assert(CODE_LINE_BYTES == 256 && SYS_getpid == 39, "the loop spells these out");
__asm__(".pushsection .text\n"
	".balign 256\n"
	".globl self_test_loop\n"
	".hidden self_test_loop\n"
	".type self_test_loop, @function\n"
	"self_test_loop:\n"
	"	mov $39, %eax\n"
	"	syscall\n"
	"1:	call 2f\n"
	"	dec %edi\n"
	"	jnz 1b\n"
	"	ret\n"
	"2:	pause\n"
	"	ret\n"
	".size self_test_loop, . - self_test_loop\n"
	".balign 256\n"
	".popsection");

static void trace_loop(const struct events *events)
{
	// A handler would be a gap within the loop.
	sigset_t all, before;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	events_enable(events, true);
	self_test_loop(SELF_TEST_TURNS);
	events_enable(events, false);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static int count_taken(const struct plan *plan, const struct ring *ring, branch_counter *count,
		       uint64_t *taken, struct ptsight_error *error)
{
	const struct setup setup = { .is_ordered = true, .has_pt = true, .pt = plan->setup.pt };
	const uint8_t *code = (const uint8_t *)self_test_loop;
	const uint32_t id = 1;
	const struct record records[] = {
		{ RECORD_HEADER, .text = backend_name(BACKEND_PT), .setup = &setup },
		{ RECORD_EXEC, id, id, .text = "self-test" },
		{ RECORD_MAP, id, id, .text = ANONYMOUS_PATH,
		  .map = { (uintptr_t)code, CODE_LINE_BYTES } },
		{ RECORD_CODE, id, id, .bytes = code, .size = CODE_LINE_BYTES,
		  .map = { (uintptr_t)code } },
		{ RECORD_TRACE, id, id, .bytes = ring->packets,
		  .size = MIN(ring_packets_end(ring), RING_BYTES) },
	};
	return count(records, ARRAY_SIZE(records), taken, error);
}

static int run_plan(struct plan *plan, branch_counter *count, uint64_t *taken,
		    struct ptsight_error *error)
{
	const struct cpu_list anywhere = { { &(struct cpu){ -1 }, 1, 1 } };
	const struct id_list this_thread = { { &(pid_t){ 0 }, 1, 1 } };
	struct event_plan own = { plan->events.what, plan->events.lead,
				  .sizes = { PAGE_BYTES, RING_BYTES } };
	own.lead.inherit = own.lead.wakeup_watermark = own.lead.aux_watermark = 0;

	struct events events = { 0 };
	int status = events_open(&events, &own, &anywhere, &this_thread, error);
	if (status == -ENOBUFS) { // the remedy for this small ring would not be enough
		error_set(error, -ENOBUFS, "there is no room for the rings of Intel PT");
		refusal_add_lock_limit(plan_wanted_lock_bytes(plan), error);
	}
	TRY(status);
	trace_loop(&events);
	status = count_taken(plan, &events.channels.items[0].ring, count, taken, error);
	events_close(&events);
	return status;
}

int self_test_run(branch_counter *count, struct ptsight_error *error)
{
	AUTO(plan) struct plan plan = { 0 };
	uint64_t taken = 0;
	TRY(plan_make(&plan, BACKEND_PT, &(struct recorder_options){ 0 }, "", error));
	TRY(run_plan(&plan, count, &taken, error));
	if (taken == SELF_TEST_TURNS - 1)
		return 0;
	return fail(error, EIO,
		    "Intel PT failed its self-test: a branch that was taken %d times was decoded "
		    "as taken %lu times; report that with the output of ptsight doctor, or use PT "
		    "anyway with --backend pt",
		    SELF_TEST_TURNS - 1, taken);
}
