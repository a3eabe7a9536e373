// The log names neither a core's task nor the core of an interrupt. ptsight.ko's notes give the
// first. The second is the core that comes to the handler, from where this line says:
//
//   Page-Fault: RIP 0x401000: vector 14: #PF(0x14) at 0x401000
#include "input/gem5/system.h"

#include "packet/hint.h"
#include <kernel/notes.h>

#define MAX_FAULTS 1024 // a core has one at a time

static int plan_turn(struct system *system, struct cpu *cpu, struct ptsight_error *error)
{
	struct task *task = cpu->task;
	TRY(tasks_announce(&system->tasks, task, error));
	TRY(cores_plan(system->cores, (struct item){ ITEM_TURN, cpu->core, task->thread }, error));
	cpu->core->flow.space = &task->memory->space;
	bool has_run_unseen = task->window && task->window != system->window;
	task->window = system->window;
	return has_run_unseen ? gem5_flow_lose(&cpu->core->flow, error) : 0;
}

static int switch_tasks(struct system *system, struct cpu *cpu, struct ptsight_error *error)
{
	if (cpu->leaves_dead_task && cpu->task)
		TRY(tasks_end(&system->tasks, cpu->task, cpu->core, error));
	cpu->task = TAKE(cpu->next);
	return 0;
}

int system_end_window(struct system *system, struct ptsight_error *error)
{
	system->is_in_window = system->may_pause = false;
	system->faults.count = 0;
	map_each(entry, &system->cpus) {
		struct cpu *cpu = entry->pointer;
		if (cpu->core) {
			TRY(gem5_flow_finish(&cpu->core->flow, error));
			TRY(cores_plan(system->cores, (struct item){ ITEM_STEPS, cpu->core },
				       error));
			TAKE(cpu->core)->cpu = NULL;
		}
		if (cpu->next)
			TRY(switch_tasks(system, cpu, error));
	}
	return 0;
}

// Notes.

static int take_map(struct system *system, const struct summed_record *note, uint64_t tick,
		    struct ptsight_error *error)
{
	const uint64_t *words = note->words;
	const char *path = note->bytes + sizeof(note->words);
	struct guest_mapping mapping = { words[1],
					 words[1] + (uint32_t)words[0] * (uint64_t)PAGE_BYTES,
					 words[2], tick };
	if (words[3] || strcmp(path, VDSO_PATH) == 0)
		TRY(guest_find_file(system->cores->guest, path, words[3], &mapping.file, error));
	return tasks_map(&system->tasks, (uint32_t)(words[0] >> 32), mapping, error);
}

static int take_fork(struct system *system, struct cpu *cpu, const struct summed_record *note,
		     uint64_t tick, struct ptsight_error *error)
{
	struct task *child;
	TRY(tasks_fork(&system->tasks, cpu->task, note->words[0], tick, &child, error));
	if (note->words[1] && cpu->core) {
		child->fork = hint_value(tick + cpu->number);
		child->parents_core = cpu->core;
		cpu->core->flow.hint = hint_pack(HINT_FORK, child->fork);
	}
	return 0;
}

static int take_switch(struct system *system, struct cpu *cpu, const struct summed_record *note,
		       struct ptsight_error *error)
{
	if (cpu->next) // the last switch had no Exec lines
		TRY(system_end_window(system, error));
	TRY_MEMORY(cpu->next = tasks_find(&system->tasks, note->words[0], cpu->number), error);
	cpu->leaves_dead_task = note->words[1];
	return cpu->core ? 0 : switch_tasks(system, cpu, error);
}

static int take_note_of_task(struct system *system, struct cpu *cpu,
			     const struct summed_record *note, uint64_t tick,
			     struct ptsight_error *error)
{
	const char *text = note->bytes + sizeof(note->words);
	struct simulated_tasks *tasks = &system->tasks;
	switch (note->id) {
	case NOTE_TASK: {
		struct task *task = tasks_find(tasks, note->words[0], cpu->number);
		TRY_MEMORY(task, error);
		return tasks_rename(tasks, task, text, tick, error);
	}
	case NOTE_MAP:
		return take_map(system, note, tick, error);
	case NOTE_FORK:
		return take_fork(system, cpu, note, tick, error);
	case NOTE_EXEC:
		return tasks_exec(tasks, cpu->task, key_of_pair(note->pid, note->tid), text, tick,
				  error);
	default:
		return take_switch(system, cpu, note, error);
	}
}

static int take_note(struct system *system, const struct summed_record *note, uint64_t tick,
		     struct ptsight_error *error)
{
	const uint64_t *words = note->words;
	if (note->id == NOTE_KERNEL && words[0] == NOTE_MAGIC) {
		system->has_ended |= system->has_notes;
		system->has_notes = true;
		memcpy(system->kernel.anchors, words + 1, sizeof(system->kernel.anchors));
		system->kernel.modules_start = words[3];
	}
	if (!system->has_notes || system->has_ended)
		return 0;
	system->has_ended = note->id == NOTE_END;
	if (system->has_ended || system->may_pause)
		TRY(system_end_window(system, error));

	struct cpu *cpu = map_ensure_object(&system->cpus, note->cpu, sizeof(*cpu));
	TRY_MEMORY(cpu, error);
	cpu->number = (uint16_t)note->cpu;
	if (!cpu->task)
		TRY_MEMORY(cpu->task = tasks_find(&system->tasks, key_of_pair(note->pid, note->tid),
						  note->cpu),
			   error);
	if (note->id == NOTE_CPU) {
		cpu->apic_id = words[0];
		cpu->file_name = words[1];
		cpu->is_described = true;
	} else if (note->id == NOTE_GATE && words[0] < VECTORS) {
		system->gates[words[0]] = words[1];
		TRY_MEMORY(map_ensure(&system->gate_set, words[1]), error);
	} else if (note->id >= NOTE_TASK && note->id < NOTE_END) {
		return take_note_of_task(system, cpu, note, tick, error);
	}
	// A trace has one copy of the kernel's code.
	return system->window ? 0 : simulated_kernel_take(&system->kernel, note, error);
}

int system_take_m5op(struct system *system, struct m5op *m5op, struct ptsight_error *error)
{
	if (m5op->function == M5OP_SWITCH_CPU || m5op->function == M5OP_EXIT) {
		if (system->may_pause)
			TRY(system_end_window(system, error));
		system->may_pause = system->is_in_window;
	}
	if (m5op->function == M5OP_WRITE_FILE)
		map_each(entry, &system->cpus) {
			const struct cpu *cpu = entry->pointer;
			if (cpu->file_name == m5op->arguments[WRITE_NAME])
				m5op->cpu = cpu->number;
		}
	if (!is_kernels_sum(m5op))
		return 0;
	m5op->cpu = (uint16_t)cpu_of_sum(m5op);
	uint64_t id = m5op->arguments[SUM_ID] >> 32;
	struct summed_record note;
	int is_whole = id >= NOTE_KERNEL && id < NOTE_KINDS_END
			       ? sums_take(&system->sums, m5op, &note, error)
			       : 0;
	return is_whole > 0 ? take_note(system, &note, m5op->tick, error) : is_whole;
}

// Interrupts.

int system_take_line(struct system *system, const struct gem5_line *line, uint64_t line_number,
		     struct ptsight_error *error)
{
	struct fault fault = { .tick = line->tick, .line_number = line_number };
	const char *at = line->message;
	if (!scan_word(&at, "RIP ") || (!scan_hex(&at, &fault.vaddr) && !scan_word(&at, "0")) ||
	    !scan_word(&at, ": vector ") || !scan_decimal(&at, &fault.vector) ||
	    fault.vector >= VECTORS)
		return 0;
	if (system->faults.count == MAX_FAULTS)
		vector_drop(&system->faults, MAX_FAULTS / 2);
	return vector_push(&system->faults, fault) ? 0 : fail_no_memory(error);
}

/** Takes the oldest fault that may have brought @flow to @handler. Returns how many places fit. */
static int claim_fault(struct system *system, const struct gem5_flow *flow, uint64_t handler,
		       struct fault *claimed)
{
	int places = 0;
	size_t index = 0;
	vector_each(fault, &system->faults) {
		// O3 logs an instruction that faults after the fault.
		if (system->gates[fault->vector] != handler ||
		    !gem5_flow_may_reach(flow, fault->vaddr) ||
		    (fault->line_number < flow->last_line_number &&
		     fault->vaddr != flow->last.vaddr) ||
		    (places && fault->vaddr == claimed->vaddr))
			continue;
		if (places++)
			continue;
		*claimed = *fault;
		index = (size_t)(fault - system->faults.items);
	}
	if (places)
		vector_remove(&system->faults, index);
	return places;
}

/** A task first leaves the kernel, for @vaddr, with its parent's stack or for a new program. */
static int leave_kernel(struct system *system, struct cpu *cpu, uint64_t vaddr,
			struct ptsight_error *error)
{
	struct task *task = cpu->task;
	struct gem5_flow *flow = &cpu->core->flow;
	flow->space = &task->memory->space;
	if (task->has_new_program) {
		TRY(gem5_flow_stop(flow, vaddr, 0, error));
		TRY(tasks_enter_program(&system->tasks, task, cpu->core, error));
		TRY(plan_turn(system, cpu, error));
		return gem5_flow_go_on(flow, STEP_ENTER, vaddr, error);
	}
	if (!task->fork)
		return 0;
	TRY(cores_plan(system->cores, (struct item){ ITEM_STEPS, task->parents_core }, error));
	TRY(gem5_flow_stop(flow, vaddr, hint_pack(HINT_FORK_CHILD, task->fork), error));
	task->fork = 0;
	return gem5_flow_go_on(flow, STEP_RESUME, vaddr, error);
}

/** Does what is due when the flow has come to @vaddr, whether or not that is to run. */
static int come_to(struct system *system, struct cpu *cpu, uint64_t vaddr,
		   struct ptsight_error *error)
{
	if (!is_kernel_address(vaddr))
		return leave_kernel(system, cpu, vaddr, error);
	if (vaddr != system->kernel.switch_vaddr || !cpu->next)
		return 0;
	TRY(gem5_flow_stop(&cpu->core->flow, vaddr, 0, error));
	TRY(switch_tasks(system, cpu, error));
	TRY(plan_turn(system, cpu, error));
	return gem5_flow_go_on(&cpu->core->flow, STEP_ENTER, vaddr, error);
}

static int come_to_handler(struct system *system, struct cpu *cpu, uint64_t handler,
			   struct ptsight_error *error)
{
	struct gem5_flow *flow = &cpu->core->flow;
	struct fault fault = { 0 };
	int places = claim_fault(system, flow, handler, &fault);
	if (flow->last.class == GUEST_OUTSIDE && places != 1) {
		flow->interrupts += places > 0;
		return 0;
	}
	if (places == 1) {
		TRY(come_to(system, cpu, fault.vaddr, error));
		return gem5_flow_interrupt(flow, fault.vaddr, handler, fault.tick, error);
	}
	// The instruction int has no such line, and the kernel calls some handlers.
	if (!places && gem5_flow_may_reach(flow, handler) &&
	    (flow->last.class == X86_FAR || flow->last.class == X86_CALL ||
	     flow->last.class == X86_JUMP || flow->last.class == X86_PLAIN))
		return 0;
	if (!places && !flow->interrupts && !system->faults.count)
		return fail(error, EBADMSG,
			    "the interrupt that leads to 0x%lx has no line of the flag Faults; run "
			    "gem5 with " GEM5_SYSTEM_FLAGS,
			    handler);
	system->unplaced++;
	flow->interrupts++;
	return gem5_flow_lose(flow, error);
}

// Cores.

/** gem5 gives a core its number as its APIC id. */
static int adopt_core(struct system *system, struct core *core, struct ptsight_error *error)
{
	struct cpu *cpu = NULL;
	map_each(entry, &system->cpus) {
		struct cpu *each = entry->pointer;
		cpu = each->is_described && each->apic_id == core_id(core) ? each : cpu;
	}
	if (!cpu)
		return fail(error, EBADMSG,
			    "the kernel has no CPU with the APIC id %lu, which the name %s "
			    "implies; number the cores as their cpu_id does",
			    core_id(core), core->name);
	if (cpu->core) // another model takes over
		TRY(system_end_window(system, error));
	if (!system->window)
		TRY(simulated_kernel_load(&system->kernel, system->cores, error));
	system->window += !system->is_in_window;
	system->is_in_window = true;
	cpu->core = core;
	core->cpu = cpu;
	core->flow.is_finished = false;
	return plan_turn(system, cpu, error);
}

int system_prepare(struct system *system, struct core *core, const struct gem5_event *event,
		   struct ptsight_error *error)
{
	const bool is_instruction = event->kind <= GEM5_MICRO_OP;
	core->flow.has_kernel = true;
	if (unlikely(!core->cpu)) {
		if (!system->kernel.is_described || system->has_ended) {
			system->early += event->kind == GEM5_INSTRUCTION && !system->has_ended;
			return 0;
		}
		if (!is_instruction)
			return 1;
		TRY(adopt_core(system, core, error));
	}
	if (event->kind != GEM5_INSTRUCTION)
		return 1;
	TRY(is_kernel_address(event->vaddr) && map_find(&system->gate_set, event->vaddr)
		    ? come_to_handler(system, core->cpu, event->vaddr, error)
		    : come_to(system, core->cpu, event->vaddr, error));
	return 1;
}

void system_fini(struct system *system)
{
	sums_fini(&system->sums);
	simulated_kernel_fini(&system->kernel);
	simulated_tasks_fini(&system->tasks);
	map_fini_objects(&system->cpus);
	map_fini(&system->gate_set);
	vector_fini(&system->faults);
}
