// The packets of the recorder's own thread, which it traces only for its self-test. With
// quirks/lost_turns, the CPU leaves out so many turns of the loop; with quirks/mute, all packets.
#include <string.h>

#include "double.h"
#include "packet/write.h"
#include "record/hardware/self_test.h"

#define SYSCALL_BYTES "\x0f\x05"
#define INTERRUPTED_TURN 777

static void write_up_to(struct event *event, const uint8_t *packets, const uint8_t *end)
{
	write_packets(event, packets, (size_t)(end - packets));
}

void trace_self_test(struct event *event)
{
	if (setting("/quirks/mute", 10))
		return;
	const uint64_t library = (uintptr_t)kernel_control, caller = (uintptr_t)self_test_run;
	const uint64_t top =
		(uintptr_t)memmem((void *)self_test_loop, CODE_LINE_BYTES, SYSCALL_BYTES, 2) + 2;
	uint64_t last_ip = 0;
	uint8_t packets[128], *out = write_psbend(write_mode_64_bit(write_psb(packets)));

	// The way from the system call that switches tracing on, to the loop's own.
	out = write_tnt(write_ip(out, HEADER_TIP_PGE, library, &last_ip), 1, 2);
	out = write_tnt(write_ip(out, HEADER_TIP, caller, &last_ip), 5, 4);
	write_up_to(event, packets, write_ip(write_disable(out), HEADER_TIP_PGE, top, &last_ip));

	// Each turn has a compressed return and a branch.
	for (int64_t left = SELF_TEST_TURNS - setting("/quirks/lost_turns", 10); left--;) {
		out = write_tnt(packets, left ? 3 : 2, 2);
		if (left == INTERRUPTED_TURN) {
			out = write_disable(write_ip(out, HEADER_FUP, top, &last_ip));
			out = write_ip(out, HEADER_TIP_PGE, top, &last_ip);
		}
		write_up_to(event, packets, out);
	}
	write_up_to(event, packets, write_disable(write_tnt(packets, 0x1b, 5)));
}
