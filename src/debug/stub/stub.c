// The stub's life, and its loop: packets while the program is halted, the recorder while it runs.
#include "base/clock.h"
#include "debug/stub/parts.h"

#define DEFAULT_GDB_RING_BYTES (16u << 10)

int stub_open(const struct stub_options *options, struct stub **out, struct ptsight_error *error)
{
	AUTO(stub) struct stub *stub = calloc(1, sizeof(*stub));
	TRY_MEMORY(stub, error);
	stub->options = *options;
	stub->options.recorder.backend = BACKEND_SOFT;
	stub->options.recorder.is_debugged = true;
	stub->wire = (struct wire){ .fd = -1, .acknowledges = true };
	stub->gdb_ring_bytes = DEFAULT_GDB_RING_BYTES;
	TRY(run_open(stub, options->recorder.argv, error));
	*out = TAKE(stub);
	return 0;
}

pid_t stub_program(const struct stub *stub)
{
	return stub->run.pid;
}

void stub_connect(struct stub *stub, int fd)
{
	stub->wire.fd = fd;
}

void stub_disconnect(struct stub *stub)
{
	if (!stub->awaits_next)
		run_close(stub, true);
	stub->awaits_next = false;
	wire_fini(&stub->wire);
	stub->wire = (struct wire){ .fd = -1, .acknowledges = true };
}

void stub_interrupt(struct stub *stub, unsigned delay_ms)
{
	struct run *run = &stub->run;
	if (run->is_running)
		run->interrupt_ns = MIN(run->interrupt_ns, monotonic_ns() + delay_ms * NS_PER_MS);
}

/** A debugger sends nothing but an interruption while the program runs. */
static int serve_running(struct stub *stub, unsigned timeout_ms, struct ptsight_error *error)
{
	struct request ignored;
	while (wire_receive(&stub->wire, 0, &ignored))
		;
	if (stub->wire.is_interrupted)
		stub_interrupt(stub, 0);
	stub->wire.is_interrupted = false;
	int status = run_follow(stub, timeout_ms, error);
	if (status > 0) {
		AUTO(reply) struct reply reply = { 0 };
		put_stop(stub, &reply);
		wire_send(&stub->wire, &reply);
	}
	return status;
}

int stub_serve(struct stub *stub, unsigned timeout_ms, struct ptsight_error *error)
{
	struct request request;
	if (stub->run.is_running) {
		TRY(serve_running(stub, timeout_ms, error));
	} else if (wire_receive(&stub->wire, (int)timeout_ms, &request)) {
		stub->wire.is_interrupted = false;
		answer(stub, &request);
	}
	return !stub->wire.is_closed;
}

void stub_close(struct stub *stub)
{
	run_close(stub, true);
	wire_fini(&stub->wire);
	auto_reply(&stub->document);
	vector_each(fd, &stub->files)
		close(*fd);
	vector_fini(&stub->files);
	free(stub);
}
