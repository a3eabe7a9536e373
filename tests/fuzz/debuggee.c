// A program for the stub that is no process: two threads, two pages of memory, and the packets of
// the file "recording" each time that it runs. The linker sends here all that would reach a real
// one.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "base/arena.h"
#include "fuzz.h"
#include "perfdata/reader.h"
#include "record/debuggee.h"
#include "record/software/payload.h"

#define PID 0x7000001 // beyond the kernel's limit
#define THREADS 2
#define RUNS 12 // before it ends
#define MEMORY_BYTES (2 * PAGE_BYTES)

WRAPPED(recorder_open);
WRAPPED(recorder_start);
WRAPPED(recorder_poll);
WRAPPED(recorder_stop);
WRAPPED(recorder_take_stop);
WRAPPED(recorder_program_ended);
WRAPPED(recorder_wait_status);
WRAPPED(recorder_close);
WRAPPED(debuggee_pid);
WRAPPED(debuggee_settings);
WRAPPED(debuggee_wants_halt);
WRAPPED(debuggee_halt);
WRAPPED(debuggee_resume);
WRAPPED(debuggee_restart_packets);
WRAPPED(memory_open);
WRAPPED(ptrace);
WRAPPED(kill);
WRAPPED(process_vm_writev);

static struct {
	struct input input;
	struct reader reader;
	struct arena copies;
	VECTOR(struct record) records;
} recording;

static struct debugging settings;
static struct program {
	struct sink sink;
	struct halt halts[THREADS];
	unsigned runs;
} program;

/** The recording's first process becomes the first thread, and any other the second. */
static int load_recording(struct ptsight_error *error)
{
	TRY(input_open(&recording.input, "recording", error));
	TRY(input_fill(&recording.input, INPUT_BUFFER_BYTES, error));
	TRY(reader_init(&recording.reader, &recording.input, false, error));
	uint32_t first_tid = 0;
	for (struct record record; reader_next(&recording.reader, &record, error) > 0;) {
		first_tid = !first_tid && record.kind == RECORD_EXEC ? record.tid : first_tid;
		record.pid = PID;
		record.tid = PID + (record.tid != first_tid);
		if (record.text)
			record.text =
				arena_copy(&recording.copies, record.text, strlen(record.text));
		if (record.bytes)
			record.bytes = (const uint8_t *)arena_copy(
				&recording.copies, (const char *)record.bytes, record.size);
		if (record.kind != RECORD_EXIT && !vector_push(&recording.records, record))
			return fail_no_memory(error);
	}
	input_close(&recording.input);
	return 0;
}

static int feed(bool packets, struct ptsight_error *error)
{
	vector_each(record, &recording.records)
		if ((record->kind == RECORD_TRACE) == packets)
			TRY(program.sink.take(program.sink.context, record, error));
	return 0;
}

int __wrap_recorder_open(const struct recorder_options *options, struct recorder **out,
			 struct ptsight_error *error)
{
	if (strcmp(options->argv[0], "mock") != 0)
		return fail(error, ENOENT, "cannot run %s", options->argv[0]);
	program = (struct program){ 0 };
	memset(&settings, 0, offsetof(struct debugging, breakpoints));
	*out = (struct recorder *)&program;
	return recording.records.count ? 0 : load_recording(error);
}

// NOLINTBEGIN(misc-unused-parameters)
#pragma GCC diagnostic ignored "-Wunused-parameter"

int __wrap_recorder_start(struct recorder *recorder, struct sink sink, struct ptsight_error *error)
{
	program.sink = sink;
	return feed(false, error);
}

int __wrap_recorder_poll(struct recorder *recorder, unsigned timeout_ms,
			 struct ptsight_error *error)
{
	if (settings.is_over || program.runs == RUNS)
		return 0;
	if (program.runs++)
		TRY(feed(true, error));
	return 1;
}

/** The threads that were let go halt for each reason in turn. */
int __wrap_debuggee_halt(struct recorder *recorder, struct halted_threads *threads,
			 struct ptsight_error *error)
{
	const siginfo_t fault = { .si_signo = SIGSEGV, .si_code = SEGV_MAPERR };
	threads->all.count = 0;
	for (unsigned i = 0; i < (program.runs > 1 ? THREADS : 1); i++) {
		struct halt *halt = &program.halts[i];
		if (!halt->has_stayed)
			*halt = (struct halt){ .reason = halt->action == ACTION_STEP
								 ? HALT_STEPPED
								 : (program.runs + 2 * i) %
									   (HALT_SIGNAL + 1) };
		memcpy(halt->siginfo, &fault, sizeof(fault));
		if (!vector_push(&threads->all, (struct halted_thread){ (pid_t)(PID + i), halt }))
			return fail_no_memory(error);
	}
	return 1;
}

/** Each word holds an address near its own, so that pointers lead somewhere. */
int __wrap_memory_open(pid_t tid)
{
	static uint64_t words[MEMORY_BYTES / sizeof(uint64_t)];
	for (size_t i = words[1] ? ARRAY_SIZE(words) : 0; i < ARRAY_SIZE(words); i++)
		words[i] = i * sizeof(uint64_t) + 64;
	int memory = memfd_create("debuggee", MFD_ALLOW_SEALING);
	if (!memory_write(memory, 0, words, sizeof(words)) ||
	    fcntl(memory, F_ADD_SEALS, F_SEAL_GROW) < 0)
		found("cannot make the program's memory: %m");
	return memory;
}

/** Only the first page can be written by the program itself. */
ssize_t __wrap_process_vm_writev(pid_t pid, const struct iovec *ours, unsigned long our_count,
				 const struct iovec *theirs, unsigned long their_count,
				 unsigned long flags)
{
	return (uintptr_t)theirs->iov_base < PAGE_BYTES ? (ssize_t)ours->iov_len : -1;
}

long __wrap_ptrace(enum __ptrace_request request, ...)
{
	return 0;
}

int __wrap_kill(pid_t pid, int number)
{
	if (pid != PID)
		found("signal %d is sent to %d, which is not the program", number, pid);
	return 0;
}

struct debugging *__wrap_debuggee_settings(const struct recorder *recorder)
{
	return &settings;
}

pid_t __wrap_debuggee_pid(const struct recorder *recorder)
{
	return PID;
}

bool __wrap_debuggee_wants_halt(const struct recorder *recorder)
{
	return true;
}

bool __wrap_recorder_program_ended(const struct recorder *recorder)
{
	return program.runs == RUNS;
}

int __wrap_recorder_wait_status(const struct recorder *recorder)
{
	return program.runs == RUNS ? 0 : SIGKILL;
}

pid_t __wrap_recorder_take_stop(struct recorder *recorder)
{
	return 0;
}

int __wrap_recorder_stop(struct recorder *recorder, enum end_reason reason,
			 struct ptsight_error *error)
{
	return 0;
}

void __wrap_recorder_close(struct recorder *recorder)
{
}

void __wrap_debuggee_resume(struct recorder *recorder)
{
}

void __wrap_debuggee_restart_packets(struct recorder *recorder, uint32_t tid, uint64_t ring_bytes)
{
}
// NOLINTEND(misc-unused-parameters)
