// The layout of a line, which is perf's.
#include "base/text.h"
#include "script/flow/script.h"

#define FILE_COLUMNS 50
#define FLAG_COLUMNS 24
#define TRANSACTION_COLUMN 20
#define CALL_INDENT 4
#define CALL_COLUMN_STEP 32
#define CALL_COLUMN_SLACK 52
#define NAMED_FLAGS (BRANCH_VM_ENTRY | (BRANCH_IN_TRANSACTION - 1))

static COLD void make_heading(const struct script *script, struct script_thread *thread)
{
	unsigned fields = script->fields;
	const struct trace_thread *traced = thread->thread;
	char *at = thread->heading, name[4 * THREAD_NAME_BYTES + 1];
	if (!text_escape(name, sizeof(name),
			 thread_name_at(traced, traced->program, script->time_ns,
					&thread->name_until_ns)))
		snprintf(name, sizeof(name), ":%d", (int)traced->tid);
	if (fields & FIELD_COMM)
		at += sprintf(at, "%*s ", script->itrace.call_chain ? 0 : THREAD_NAME_BYTES, name);
	if (fields & FIELD_PID && fields & FIELD_TID)
		at += sprintf(at, "%5d/%-5d ", (int)traced->pid, (int)traced->tid);
	else if (fields & (FIELD_PID | FIELD_TID))
		at += sprintf(at, "%5d ", (int)(fields & FIELD_PID ? traced->pid : traced->tid));
	if (fields & FIELD_CPU && script->cpu != NO_CPU)
		at += sprintf(at, "[%03u] ", script->cpu);
	thread->who_size = (size_t)(at - thread->heading);
	thread->heading_cpu = script->cpu;
	thread->heading_program = traced->program + 1;
	thread->heading_ns = UINT64_MAX;
}

static void put_time(struct output *output, uint64_t time_ns, bool nanoseconds)
{
	char digits[] = ".000000000";
	for (uint64_t rest = time_ns % NS_PER_SECOND, at = 9; rest; rest /= 10)
		digits[at--] = (char)('0' + rest % 10);
	put_decimal(output, time_ns / NS_PER_SECOND, 5);
	put_bytes(output, digits, nanoseconds ? 10 : 7);
}

static void put_heading(struct script *script, struct script_thread *thread)
{
	struct output *output = &script->output;
	if (unlikely(thread->heading_program != thread->thread->program + 1 ||
		     thread->heading_cpu != script->cpu ||
		     script->time_ns >= thread->name_until_ns))
		make_heading(script, thread);
	if (likely(thread->heading_ns == script->time_ns)) {
		put_bytes(output, thread->heading, thread->heading_size);
		return;
	}
	size_t start = output->text.count;
	put_bytes(output, thread->heading, thread->who_size);
	if (script->fields & FIELD_TIME && (script->time_ns || script->has_time)) {
		put_time(output, script->time_ns, script->nanoseconds);
		put_string(output, ": ");
	}
	thread->heading_ns = script->time_ns;
	thread->heading_size = output->text.count - start;
	if (thread->heading_size)
		memcpy(thread->heading, output->text.items + start, thread->heading_size);
}

static const char *branch_name(unsigned flags)
{
	static const struct {
		unsigned flags;
		const char *name;
	} names[] = {
		{ BRANCH_CONDITIONAL, "jcc" },
		{ BRANCH_CALL, "call" },
		{ BRANCH_RETURN, "return" },
		{ 0, "jmp" },
		{ BRANCH_CALL | BRANCH_INTERRUPT, "int" },
		{ BRANCH_RETURN | BRANCH_INTERRUPT, "iret" },
		{ BRANCH_CALL | BRANCH_SYSTEM, "syscall" },
		{ BRANCH_RETURN | BRANCH_SYSTEM, "sysret" },
		{ BRANCH_ASYNCHRONOUS, "async" },
		{ BRANCH_CALL | BRANCH_ASYNCHRONOUS | BRANCH_INTERRUPT, "hw int" },
		{ BRANCH_ABORT, "tx abrt" },
		{ BRANCH_TRACE_BEGIN, "tr strt" },
		{ BRANCH_TRACE_END, "tr end" },
		{ BRANCH_CALL | BRANCH_VM_ENTRY, "vmentry" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if ((flags & NAMED_FLAGS) == (names[i].flags | BRANCH))
			return names[i].name;
	return NULL;
}

static void put_flags(struct output *output, unsigned flags)
{

	const char *name = branch_name(flags),
		   *ended = name ? NULL : branch_name(flags & ~BRANCH_TRACE_END);
	size_t start = output->text.count;
	put_string(output, ended ? "  tr end  " : "  ");
	put_string(output, name ? name : ended ? ended : "");
	if (flags & BRANCH_IN_TRANSACTION && (name || ended)) {
		put_spaces(output, start + TRANSACTION_COLUMN - output->text.count);
		put_string(output, "(x)");
	} else if (flags & BRANCH_IN_TRANSACTION) {
		put_string(output, "x");
	}
	put_spaces(output, start + FLAG_COLUMNS - output->text.count);
}

static void put_call(struct script *script, const struct script_thread *thread,
		     const struct event_line *line, const struct label *from)
{
	struct output *output = &script->output;
	if (script->fields & FIELD_DSO && !(script->fields & (FIELD_IP | FIELD_TARGET))) {
		put_string(output, "(");
		put_span(output, from->file);
		put_spaces(output, script->pads_files
					   ? FILE_COLUMNS - MIN(from->file.size, FILE_COLUMNS)
					   : 0);
		put_string(output, ")\t");
	}
	if (line->call) {
		put_spaces(output, CALL_INDENT * (thread->depth + !line->addr));
		put_string(output, line->call);
		return;
	}
	size_t start = output->text.count;
	const struct label *named =
		line->flags & (BRANCH_CALL | BRANCH_TRACE_BEGIN) || thread->graph == GRAPH_ENTERING
			? label_at(script, line->addr)
		: line->flags & (BRANCH_RETURN | BRANCH_TRACE_END) ? from
								   : NULL;
	if (named && named->vaddr) {
		put_spaces(output, CALL_INDENT * (thread->depth + !!(line->flags & BRANCH_RETURN)));
		put_span(output, named->symbol.bytes ? named->symbol
						     : (struct span){ named->text.bytes,
								      MIN(named->text.size, 16) });
	}

	// What follows keeps its column for as long as that is not too far out.
	size_t size = output->text.count - start;
	if (size > script->call_columns ||
	    (size && size + CALL_COLUMN_SLACK < script->call_columns))
		script->call_columns = ALIGN_UP(size + CALL_INDENT, CALL_COLUMN_STEP);
	put_spaces(output, script->call_columns - size);
}

static void put_call_chain(struct script *script, const struct script_thread *thread,
			   const struct label *ip)
{
	struct output *output = &script->output;
	put_string(output, "\n\t");
	put_span(output, ip->text);
	size_t left = thread->stack ? script->itrace.call_chain - 1 : 0;
	for (const struct frame *frame = left ? thread->stack->top : NULL;
	     left && frame->kind != FRAME_BASE; frame--) {
		if (frame->kind == FRAME_TAIL || !frame->return_vaddr)
			continue;
		put_string(output, "\n\t");
		put_span(output, label_at(script, frame->return_vaddr)->text);
		left--;
	}
	put_string(output, "\n");
}

static void put_branch_end(struct script *script, uint64_t vaddr, bool by_name)
{
	const struct label *label = by_name ? label_at(script, vaddr) : NULL;
	if (label)
		put_span(&script->output,
			 label->symbol.bytes ? label->symbol : (struct span){ "[unknown]", 9 });
	if (!label || label->symbol.bytes)
		put_format(&script->output, label ? "+0x%lx" : "0x%lx",
			   label ? (uint64_t)label->offset : vaddr);
	put_string(&script->output, "/");
}

static void put_branch_stack(struct script *script, const struct script_thread *thread,
			     bool by_name)
{
	size_t depth = script->itrace.last_branches;
	for (size_t i = 1; i <= MIN(thread->branch_count, depth); i++) {
		const struct last_branch *branch =
			&thread->branches[(thread->branch_count - i) % depth];
		put_string(&script->output, " ");
		put_branch_end(script, branch->from, by_name);
		put_branch_end(script, branch->to, by_name);
		put_format(&script->output, "%c/%c/%c/%lu/ ",
			   branch->flags & BRANCH_MISPREDICTED ? 'M'
			   : branch->flags & BRANCH_PREDICTED  ? 'P'
							       : '-',
			   branch->flags & BRANCH_IN_TRANSACTION ? 'X' : '-',
			   branch->flags & BRANCH_ABORT ? 'A' : '-', branch->cycles);
	}
}

static void put_ipc(struct output *output, struct ipc_mark ipc)
{
	if (!ipc.instructions)
		return;
	uint64_t hundredths = ipc.instructions * 100 / ipc.cycles;
	put_format(output, " \t IPC: %lu.%02lu (%lu/%lu) ", hundredths / 100, hundredths % 100,
		   ipc.instructions, ipc.cycles);
}

static void put_source_line(struct script *script, struct label *ip)
{
	if (script->fields & FIELD_SRCLINE && label_source_line(script, ip).size) {
		put_string(&script->output, "\n  ");
		put_span(&script->output, ip->source_line);
	}
}

static void put_rest(struct script *script, const struct script_thread *thread,
		     const struct event_line *line, struct label *ip)
{
	struct output *output = &script->output;
	unsigned fields = script->fields;
	if (!line->is_branch)
		put_source_line(script, ip);
	if (fields & (FIELD_BRSTACK | FIELD_BRSTACKSYM) && !line->is_branch)
		put_branch_stack(script, thread, !(fields & FIELD_BRSTACK));
	if (line->is_branch && fields & FIELD_IPC)
		put_ipc(output, line->ipc);
	if (line->code && fields & CODE_FIELDS)
		put_span(output, label_instruction(script, ip, line->code));
	if (line->is_branch)
		put_source_line(script, ip);
	else if (fields & FIELD_IPC)
		put_ipc(output, line->ipc);
}

void print_event_line(struct script *script, struct script_thread *thread,
		      const struct event_line *line)
{
	struct output *output = &script->output;
	unsigned fields = script->fields;
	struct label *ip = label_at(script, line->ip);
	size_t start = output->text.count;
	output->retractable_bytes = 0;
	if (!ip->is_shown)
		return;
	put_heading(script, thread);
	if (fields & FIELD_PERIOD && line->period == 1) {
		put_string(output, "         1 ");
	} else if (fields & FIELD_PERIOD) {
		put_decimal(output, line->period, 10);
		put_string(output, " ");
	}
	if (fields & FIELD_EVENT) {
		size_t size = strlen(line->name);
		put_spaces(output, script->name_columns - MIN(size, script->name_columns));
		put_bytes(output, line->name, size);
		put_string(output, ": ");
	}
	if (fields & FIELD_FLAGS)
		put_flags(output, line->flags);
	if (!line->is_branch && fields & FIELD_ADDR)
		put_format(output, "%16lx", line->addr);
	if (line->details && fields & FIELD_SYNTH)
		put_string(output, line->details);
	if (line->is_branch && fields & FIELD_CALLINDENT)
		put_call(script, thread, line, ip);
	if (fields & FIELD_IP && script->itrace.call_chain && !line->is_branch) {
		put_call_chain(script, thread, ip);
	} else if (fields & FIELD_IP) {
		put_string(output, " ");
		put_span(output, ip->text);
	}
	if (line->is_branch && fields & FIELD_TARGET) {
		put_string(output, " => ");
		put_span(output, label_at(script, line->addr)->text);
	}
	put_rest(script, thread, line, ip);
	put_string(output, "\n");
	if (script->shows_arguments && line->flags & BRANCH_TRACE_END) {
		output->retractable_bytes = output->text.count - start;
		script->stopped_thread = thread;
	}
	output_end_event(output, script->time_ns);
}

void print_gap_line(struct script *script, const struct script_thread *thread, uint64_t vaddr,
		    enum gap_kind kind)
{
	static const struct {
		int code;
		const char *text;
	} errors[GAP_KINDS] = {
		[GAP_OVERFLOW] = { 7, "Overflow packet" },
		[GAP_LOST] = { 8, "Lost trace data" },
		[GAP_BAD_PACKET] = { 3, "Bad packet" },
		[GAP_MISSING_CODE] = { 5, "Failed to get instruction" },
		[GAP_MISMATCH] = { 6, "Trace doesn't match instruction" },
		[GAP_TRUNCATED] = { 8, "Lost trace data" },
		[GAP_SIDEBAND] = { 8, "Lost sideband" },
		[GAP_SNAPSHOT] = { 8, "No trace between snapshots" },
		[GAP_SKIPPED] = { 8, "Lost trace data" },
	};
	struct output *output = &script->output;
	output->retractable_bytes = 0;
	if (script->compact) {
		calls_remark(script, thread, FORMATTED("gap: %s", errors[kind].text), NULL);
		return;
	}
	put_string(output, " instruction trace error type 1");
	if (script->time_ns)
		put_format(output, " time %lu.%09lu", script->time_ns / NS_PER_SECOND,
			   script->time_ns % NS_PER_SECOND);
	put_format(output, " cpu %d pid %d tid %d ip %#lx code %d: %s\n", (int)script->cpu,
		   (int)thread->thread->pid, (int)thread->thread->tid, vaddr, errors[kind].code,
		   errors[kind].text);
	output_end_event(output, script->time_ns);
}
