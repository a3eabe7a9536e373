// What the files of the script command share.
#pragma once

#include "script/flow/arguments.h"
#include "script/flow/output.h"
#include "session/session.h"

#define MAX_LAST_BRANCHES 1024
#define MAX_CALL_CHAIN 1024
#define MAX_FOLDED_CALLS 16
#define MAX_LABELS (1u << 18)

enum field {
	FIELD_COMM = 1 << 0,
	FIELD_PID = 1 << 1,
	FIELD_TID = 1 << 2,
	FIELD_CPU = 1 << 3,
	FIELD_TIME = 1 << 4,
	FIELD_PERIOD = 1 << 5,
	FIELD_EVENT = 1 << 6,
	FIELD_FLAGS = 1 << 7,
	FIELD_CALLINDENT = 1 << 8,
	FIELD_IP = 1 << 9,
	FIELD_SYM = 1 << 10,
	FIELD_SYMOFF = 1 << 11,
	FIELD_DSO = 1 << 12,
	FIELD_ADDR = 1 << 13,
	FIELD_SYNTH = 1 << 14,
	FIELD_BRSTACK = 1 << 15,
	FIELD_BRSTACKSYM = 1 << 16,
	FIELD_INSNLEN = 1 << 17,
	FIELD_INSN = 1 << 18,
	FIELD_DISASM = 1 << 19,
	FIELD_IPC = 1 << 20,
	FIELD_SRCLINE = 1 << 21,
	FIELD_TARGET = 1 << 22, // FIELD_ADDR, for branches alone
};

#define USUAL_FIELDS                                                                               \
	(FIELD_COMM | FIELD_TID | FIELD_CPU | FIELD_TIME | FIELD_PERIOD | FIELD_EVENT | FIELD_IP | \
	 FIELD_SYM | FIELD_SYMOFF | FIELD_DSO | FIELD_TARGET | FIELD_SYNTH)

#define CODE_FIELDS (FIELD_INSNLEN | FIELD_INSN | FIELD_DISASM)

/** What -F has said. */
struct field_choice {
	unsigned only, added, removed;
};

/** Which events to make of the flow: perf's --itrace. */
struct itrace {
	bool instructions, branches, calls, returns, transactions, ptwrites, power, errors;
	uint64_t period; // between instructions
	bool period_is_ns;
	unsigned call_chain, last_branches; // how many to add to each, or 0
};

/** An address as text. The strings are escaped. */
struct label {
	uint64_t vaddr, naming; // see graph_naming()
	struct label *next;	// that was asked for after this one, the last time
	struct span text;	// the address, with the chosen ones of its symbol, offset and file
	struct span symbol;	// without `bytes` if there is none
	struct span file;
	bool is_shown;	 // by --symbol and --module
	bool is_graphed; // --graph-function names it
	int64_t offset;
	struct code_point point;

	// Made on first use.
	struct span source_line, instruction;
	const uint8_t *instruction_bytes;
};

/** What a thread's IPC figures have covered so far, for one kind of event. */
struct ipc_mark {
	uint64_t instructions, cycles;
};

/** A thread's count of cycles, and whether it belongs to the event at hand. */
struct cycle_count {
	uint64_t cycles;
	bool is_exact;
	uint32_t cyc_marks;

	// Without CYC packets: an estimate, from the time and the core's clock ratio.
	uint64_t estimate, base_estimate, base_tsc, tsc;
	double cycles_per_tick;
};

struct last_branch {
	uint64_t from, to, cycles;
	unsigned flags;
};

/** Where a thread is, as to the calls that --graph-function shows. */
enum graph_state {
	GRAPH_OUTSIDE,
	GRAPH_ENTERING, // by the branch at hand
	GRAPH_WITHIN,
	GRAPH_LEAVING, // likewise
};

struct script_thread {
	const struct trace_thread *thread;
	bool is_chosen;
	char heading[160]; // of a line, with its time
	size_t who_size, heading_size;
	uint64_t heading_ns, name_until_ns;
	uint32_t heading_cpu;
	size_t heading_program; // plus one

	const struct stack *stack; // NULL for a sample
	size_t depth;		   // of calls, after the branch at hand
	enum graph_state graph;
	size_t graph_depth;	      // as it entered
	struct frame graph_root;      // of the stack that those two are about
	struct last_branch *branches; // a ring, if they are wanted
	uint64_t branch_count, cycles_at_branch;

	uint64_t instructions_at_sample, next_sample_ns, instructions_at_call;
	struct cycle_count count;
	struct ipc_mark instruction_mark, branch_mark;

	// Only in the compact view.
	struct label *last_label;
	struct label empty_label; // stands for one that there was no memory for
	bool has_run;		  // since it last ended
};

/** One line of the compact view. */
struct call_line {
	const struct label *from, *to;
	size_t depth;
	uint64_t instructions, time_ns;
};

struct call_view {
	const struct trace_thread *thread;
	uint64_t time_ns; // of the last line
	struct call_line shown[MAX_FOLDED_CALLS], held[MAX_FOLDED_CALLS];
	size_t shown_count, held_count;
	size_t period; // how many of the last lines are being repeated, or 0
	uint64_t repeats, repeated_instructions;
};

struct script {
	struct session *session;
	struct itrace itrace;
	unsigned fields;
	bool nanoseconds, pads_files, compact;
	bool wants_flow; // an option has asked for more than a sample holds
	const char *graph_functions;
	bool shows_arguments;
	const struct script_thread *stopped_thread; // whose line is retractable
	struct call_arguments arguments;	    // while the trace is decoded, if it shows them

	struct output output;
	struct view *view; // of the event at hand, as are the next two
	uint64_t time_ns;  // never goes back; 0 if unknown
	uint32_t cpu;
	uint64_t tsc;
	size_t call_columns, name_columns;
	bool has_estimated, has_graphed;
	bool has_time; // so a time of 0 is known too, as at the start of a simulation

	struct map labels, first_labels; // by address, and by function
	struct label *last_label;
	struct label empty_label; // stands for one that there was no memory for
	struct arena label_memory;
	struct call_view calls;
	char sample_name[64];
};

/** One line, as perf lays it out. */
struct event_line {
	const char *name;
	uint64_t period;
	uint64_t ip, addr;
	unsigned flags; // of enum branch_flag
	bool is_branch;
	const char *details;		 // of an event that is a packet, or NULL
	const struct block_cursor *code; // at the instruction, or NULL
	struct ipc_mark ipc;		 // zeros for none
	const char *call; // with its arguments, in place of the callee's name; or NULL
};

// choices.c
int parse_fields(struct field_choice *choice, const char *text, struct ptsight_error *error);

/** Fails if @choice names a field that the others of @fields leave no place for. */
int check_fields(const struct field_choice *choice, unsigned fields, struct ptsight_error *error);

int parse_itrace(struct itrace *itrace, const char *text, struct ptsight_error *error);

// labels.c

/** Returns the label of @vaddr in the present view. Without memory the output has failed. */
struct label *label_find(struct script *script, uint64_t vaddr);

static inline uint64_t naming_at(const struct script *script, uint64_t vaddr)
{
	return graph_naming(script->session->trace->graph, script->view, vaddr);
}

/** As label_find(). The flow mostly repeats itself, which spares the search. */
static inline struct label *label_at(struct script *script, uint64_t vaddr)
{
	struct label *label = script->last_label ? script->last_label->next : NULL;
	if (label && label->vaddr == vaddr && label->naming == naming_at(script, vaddr))
		return script->last_label = label;
	return label_find(script, vaddr);
}
struct span label_source_line(struct script *script, struct label *label);
struct span label_instruction(struct script *script, struct label *label,
			      const struct block_cursor *code);
void labels_fini(struct script *script);

/** Forgets all labels if there are too many. */
static inline void labels_trim(struct script *script)
{
	if (unlikely(script->labels.count > MAX_LABELS) && !script->compact)
		labels_fini(script);
}

// ipc.c

enum cycles_place {
	CYCLES_AT_EVENT,
	CYCLES_AT_START, // an event before which tracing was off
	CYCLES_UNSEEN,	 // a branch that is neither taken nor sampled
};

/** Brings the count up to a step, or a note, that has just taken a packet. */
void cycles_update(struct script *script, struct script_thread *thread,
		   const struct stepper *stepper, enum cycles_place place);
/** Moves past the event at hand. */
void cycles_pass(const struct script *script, struct script_thread *thread);

void cycles_take_ratio(struct script *script, struct script_thread *thread, unsigned ratio);

/** Returns what has passed since @mark, and moves it, if the cycles are known at this event. */
struct ipc_mark cycles_since(const struct cycle_count *count, uint64_t instructions,
			     struct ipc_mark *mark);

// lines.c
void print_event_line(struct script *script, struct script_thread *thread,
		      const struct event_line *line);
void print_gap_line(struct script *script, const struct script_thread *thread, uint64_t vaddr,
		    enum gap_kind kind);

// graph.c

/** Follows a taken branch, as the thread's stack just has. */
void graph_follow(struct script *script, struct script_thread *thread, const struct step *step);

/** Moves past the branch at hand. */
static inline void graph_pass(struct script_thread *thread)
{
	if (unlikely(thread->graph))
		thread->graph = thread->graph == GRAPH_LEAVING ? GRAPH_OUTSIDE : GRAPH_WITHIN;
}

// calls.c
void calls_add(struct script *script, struct script_thread *thread, const struct step *step,
	       uint64_t instructions);

/** Prints what is being held back, and then @text about @label, which may be NULL. */
void calls_remark(struct script *script, const struct script_thread *thread, const char *text,
		  struct label *label);

/** Prints what is being held back. With --last, also says whose calls the first ones are. */
void calls_finish(struct script *script);

// events.c
struct step_sink script_sink(struct script *script);
bool script_take_sample(void *script, const struct trace_thread *thread, struct view *view,
			const struct record *sample);

// run.c

/** Prints the events of the session's input to @out: all, or only the @last so many. */
int script_run(struct script *script, uint64_t last, FILE *out, struct ptsight_error *error);
