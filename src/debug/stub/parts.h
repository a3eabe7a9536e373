// What the stub's files share.
#pragma once

#include "base/bytes.h"
#include "base/map.h"
#include "debug/stub/stub.h"
#include "debug/stub/wire.h"
#include "debug/tracer/fed.h"
#include "record/debuggee.h"

#define EVERY_THREAD (-1)
#define NEVER UINT64_MAX

/** One run of the program. All zeros is none. */
struct run {
	struct recorder *recorder;
	struct ptsight_tracer *tracer;
	pid_t pid;
	int memory; // while it is halted
	bool is_running, has_halted_before;

	struct halted_threads threads;
	pid_t event_tid;       // the thread that the last halt is told as being of
	int event_signal;      // if not 0, why that has halted, and it has no reason of its own
	pid_t current_tid;     // whose registers and trace are meant
	pid_t resumed_tid;     // whose the plain packets to continue and step are
	uint64_t interrupt_ns; // when to halt it

	VECTOR(struct breakpoint {
		uint64_t vaddr;
	}) breakpoints; // sorted; an address may be there twice
	struct watch {
		struct watchpoint place;
		unsigned users; // the debugger's watchpoints that it is a piece of
		char type;	// as in the Z packet
		uint64_t value; // as the program last went on
	} watches[MAX_WATCHPOINTS];
	bool has_watched;
	size_t patch_count;    // in the settings, since they were last used
	struct map trace_ends; // by thread, of the packets that GDB has
};

struct stub {
	struct stub_options options;
	struct wire wire;
	struct run run;
	int wait_status;  // of the last run
	bool awaits_next; // the run is for the next connection
	bool is_silent;	  // the packet at hand gets no reply for now

	// What the debugger has asked for, or told.
	bool names_processes, knows_breakpoints, follows_exec, is_lldb;
	uint64_t passed_signals;
	uint64_t caught_syscalls[CATCHABLE_SYSCALLS / 64];
	uint64_t gdb_ring_bytes;
	uint64_t module_id_layout; // the address of glibc's description of l_tls_modid, or 0

	VECTOR(int) files;     // that the debugger has opened
	struct reply document; // that is being read in pieces
};

/** Returns the signal that has halted a thread, or 0. */
static inline int halt_signal(const struct halt *halt)
{
	return halt->reason == HALT_SIGNAL ? (int)load_u32(halt->siginfo) : 0;
}

/** Answers a packet whose name has been read. Returning false answers with an error. */
typedef bool handler(struct stub *stub, struct request *request, struct reply *reply);

/** Writes the document that qXfer names, with @annex. */
typedef bool document(struct stub *stub, const char *annex, struct reply *reply);

// run.c

/** Starts @argv, and waits for its first halt. */
int run_open(struct stub *stub, char *const *argv, struct ptsight_error *error);

/** Ends the run, if there is one: by killing the program, or else by letting it run natively. */
void run_close(struct stub *stub, bool kills);

/** Lets the threads do what their halts say. */
void run_resume(struct stub *stub);

/** Follows the running program for a moment. Returns 1 if it has halted or ended. */
int run_follow(struct stub *stub, unsigned timeout_ms, struct ptsight_error *error);

// threads.c

/** Returns the halted thread @tid, or NULL. */
struct halted_thread *find_thread(const struct stub *stub, pid_t tid);

/** Reads a thread's id, with or without its process's. */
bool read_thread_id(struct request *request, pid_t *tid);

/** Tells why the program has halted or ended. */
void put_stop(struct stub *stub, struct reply *reply);

handler choose_thread, tell_current_thread, tell_if_alive, list_threads, tell_stop,
	tell_thread_stop;
document describe_threads, describe_signal;

// execution.c
handler resume_threads, resume_plainly, pass_signals, catch_syscalls, kill_process, kill_and_tell,
	detach, start_again, start_for_next;

// signals.c

/** Convert between Linux's numbers and the protocol's. 0 stands for none. */
unsigned signal_to_protocol(int number);
int signal_from_protocol(uint64_t number);

// registers.c
handler read_registers, write_registers;
document describe_registers;

/** Adds "NUMBER:VALUE;" for the registers that a debugger wants at every halt. */
void put_frame_registers(const struct halted_thread *thread, struct reply *reply);

// thread_local.c
handler take_symbol, locate_thread_local;

// memory.c
handler read_memory, write_memory, describe_region, insert_breakpoint, remove_breakpoint;

/** Gives the runtime the breakpoints and the patches, unless @only_patches call for nothing. */
void publish_changes(struct stub *stub, bool only_patches);

// watches.c
handler insert_watchpoint, remove_watchpoint;

/** Gives every thread the watchpoints, before the program goes on. False if that fails. */
bool publish_watches(struct run *run);

/** Adds which one @thread has hit, unless that has been removed since. */
void put_watch(const struct run *run, const struct halted_thread *thread, struct reply *reply);

// files.c
handler open_file, read_file, close_file, read_link;

// tracing.c
handler run_command, run_monitor_command, configure_btrace, start_btrace, stop_btrace;
document describe_btrace, describe_btrace_ring;

// lldb_tracing.c
handler start_lldb_trace, stop_lldb_trace, describe_lldb_traces, read_lldb_trace;

// packets.c

/** Answers any packet. */
void answer(struct stub *stub, struct request *request);
