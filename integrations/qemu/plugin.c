// The plugin for qemu-x86_64 and qemu-system-x86_64. It knows a doorbell by its bytes as QEMU
// translates it, and passes on the record that the instruction reads each time that it runs.
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "interface.h"
#include "memory.h"
#include "output.h"

#define NAME_BYTES 16
#define MAX_INSTRUCTION_BYTES 15

int qemu_plugin_version = 1;

/** QEMU reads the version before it calls anything, and from 9.0 on refuses the first. */
__attribute__((constructor)) static void choose_version(void)
{
	if (qemu_plugin_scoreboard_new)
		qemu_plugin_version = 2;
}

static bool is_system, counts_instructions, copies_instructions;

// Of all CPUs, which must then share a thread: in one word, or else in a word for each.
static uint64_t instructions;
static struct cpu_counters cpu_instructions;

// In user mode the guest's threads are QEMU's. It ignores MADV_WIPEONFORK, on which the ids in the
// guest's records rely.
static __thread uint32_t own_pid, own_tid;
static char qemu_name[NAME_BYTES];

// If a doorbell ends a block, QEMU 7.2 goes on calling back for the accesses of later instructions.
static __thread bool is_ringing;

// Where CPUs share a thread, version 3 and later name the one that translated the code.
static atomic_bool misnames_cpus;

static void on_new_cpu(uint64_t plugin, unsigned cpu)
{
	(void)plugin, (void)cpu;
	static __thread unsigned cpus_of_thread;
	if (cpus_of_thread++)
		misnames_cpus = true;
}

static void on_start_of_ring(unsigned cpu, void *data)
{
	(void)cpu, (void)data;
	is_ringing = true;
}

static bool is_first_access(void)
{
	bool is_first = is_ringing;
	is_ringing = false;
	return is_first;
}

static uint64_t now(void)
{
	return !counts_instructions	     ? monotonic_ns()
	       : cpu_instructions.scoreboard ? qemu_plugin_u64_sum(cpu_instructions)
					     : instructions;
}

static void send_note(enum wire_id id)
{
	output_send(&(struct stored_event){ .id = id }, NULL);
}

static void meet_thread(void)
{
	char own_name[NAME_BYTES] = "";
	prctl(PR_GET_NAME, own_name);
	AUTO(free) char *program = (char *)qemu_plugin_path_to_binary();
	const char *name = program && !strcmp(own_name, qemu_name) ? basename(program) : own_name;
	own_pid = (uint32_t)getpid();
	own_tid = (uint32_t)gettid();
	output_send(&(struct stored_event){ PTSIGHT_ID_NAME,
					    (uint16_t)strnlen(name, NAME_BYTES - 1), NO_EVENT_CPU,
					    own_pid, own_tid, now() },
		    name);
}

static void forget_thread(void)
{
	own_tid = 0;
}

static void on_greeting(unsigned cpu, uint32_t access, uint64_t vaddr, void *host_address)
{
	(void)cpu;
	if (is_first_access())
		memory_greet(access, vaddr, host_address);
}

/** Copies the head of the record at @vaddr and returns its payload, or NULL if it is no record. */
static const void *read_record(uint32_t access, uint64_t vaddr, struct ptsight_record *record)
{
	uint64_t room = PAGE_BYTES - vaddr % PAGE_BYTES;
	const uint8_t *bytes =
		room >= sizeof(*record) ? memory_read(access, vaddr, sizeof(*record)) : NULL;
	if (!bytes)
		return NULL;
	memcpy(record, bytes, sizeof(*record));
	bool has_id = record->id >= PTSIGHT_FIRST_HASH ||
		      (record->id >= PTSIGHT_ID_DEFINITION && record->id <= PTSIGHT_ID_NAME);
	if (!has_id || record->size > MIN(PTSIGHT_MAX_PAYLOAD_BYTES, room - sizeof(*record)))
		return NULL;
	bytes = memory_read(access, vaddr, sizeof(*record) + record->size);
	return bytes ? bytes + sizeof(*record) : NULL;
}

static void on_doorbell(unsigned cpu, uint32_t access, uint64_t vaddr, void *data)
{
	(void)data;
	if (!is_first_access())
		return;
	struct ptsight_record record;
	const void *payload = read_record(access, vaddr, &record);
	if (!payload) {
		send_note(WIRE_BAD_RECORD);
		return;
	}
	if (!is_system && !own_tid)
		meet_thread();
	struct stored_event event = {
		record.id, record.size, NO_EVENT_CPU, own_pid, own_tid, now()
	};
	if (is_system) {
		event.cpu = (uint16_t)(record.cpu      ? record.cpu - 1u
				       : misnames_cpus ? NO_EVENT_CPU
						       : cpu);
		event.pid = (uint32_t)(record.stamp >> 32);
		event.tid = (uint32_t)record.stamp;
	}
	output_send(&event, payload);
}

static bool is_rex(uint8_t byte)
{
	return (byte & 0xf0) == 0x40;
}

/** A doorbell is TEST (F7 /0) of a memory operand, and a greeting's operand is itself. */
static access_callback *callback_for(const uint8_t *bytes, size_t size)
{
	const uint8_t test = 0xf7, reg_bits = 0x38, first_register_form = 0xc0, rip_relative = 0x05;
	if (size < 2 + sizeof(uint32_t) ||
	    load_u32(bytes + size - sizeof(uint32_t)) != PTSIGHT_DOORBELL)
		return NULL;
	const uint8_t *opcode = bytes + is_rex(*bytes), modrm = opcode[1];
	if (*opcode != test || (modrm & reg_bits) || modrm >= first_register_form)
		return NULL;
	if (modrm != rip_relative)
		return on_doorbell;
	return load_u32(opcode + 2) == (uint32_t)-size ? on_greeting : NULL;
}

/** QEMU runs each further round of a REP instruction as a block that starts with it. */
static bool is_repetition(const uint8_t *bytes, size_t size)
{
	const uint8_t opcode = bytes[size - 1] & 0xfe;
	const uint8_t ins = 0x6c, outs = 0x6e, movs = 0xa4, scas = 0xae, test = 0xa8;
	return (*bytes == 0xf2 || *bytes == 0xf3) && size == 2u + (size > 2 && is_rex(bytes[1])) &&
	       (opcode == ins || opcode == outs ||
		(opcode >= movs && opcode <= scas && opcode != test));
}

static void on_translation(uint64_t plugin, struct guest_block *block)
{
	(void)plugin;
	size_t count = qemu_plugin_tb_n_insns(block), repetitions = 0;
	for (size_t i = 0; i < count; i++) {
		struct guest_instruction *instruction = qemu_plugin_tb_get_insn(block, i);
		uint8_t copy[MAX_INSTRUCTION_BYTES] = { 0 };
		size_t size = MIN(qemu_plugin_insn_size(instruction), sizeof(copy));
		const uint8_t *bytes = qemu_plugin_insn_data(instruction, copy, size);
		bytes = copies_instructions ? copy : bytes;
		access_callback *callback = callback_for(bytes, size);
		if (callback) {
			qemu_plugin_register_vcpu_insn_exec_cb(instruction, on_start_of_ring,
							       USES_NO_REGISTERS, NULL);
			qemu_plugin_register_vcpu_mem_cb(instruction, callback, USES_NO_REGISTERS,
							 ON_ANY_ACCESS,
							 qemu_plugin_insn_haddr(instruction));
		}
		repetitions += !i && size && is_repetition(bytes, size);
	}
	if (cpu_instructions.scoreboard)
		qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(
			block, INLINE_ADD, cpu_instructions, count - repetitions);
	else if (counts_instructions)
		qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD, &instructions,
							 count - repetitions);
}

static bool is_exec(int64_t number)
{
	return number == SYS_execve || number == SYS_execveat;
}

static void on_syscall(uint64_t plugin, unsigned cpu, int64_t number, uint64_t a, uint64_t b,
		       uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g, uint64_t h)
{
	(void)plugin, (void)cpu, (void)a, (void)b, (void)c, (void)d, (void)e, (void)f, (void)g,
		(void)h;
	if (is_exec(number))
		send_note(WIRE_EXEC);
}

static void on_return(uint64_t plugin, unsigned cpu, int64_t number, int64_t result)
{
	(void)plugin, (void)cpu, (void)result;
	if (is_exec(number))
		send_note(WIRE_EXEC_FAILED);
	if (number == SYS_prctl) // it may have a new name
		forget_thread();
}

static void on_end(uint64_t plugin, void *data)
{
	(void)plugin, (void)data;
	send_note(WIRE_FLUSHED);
	output_flush();
}

static int refuse(const char *reason)
{
	fprintf(stderr, "ptsight: %s\n", reason);
	return -1;
}

static bool has_option(int argc, char **argv, const char *option)
{
	while (argc && strcmp(argv[argc - 1], option) != 0)
		argc--;
	return argc > 0;
}

int qemu_plugin_install(uint64_t plugin, const struct qemu_facts *facts, int argc, char **argv)
{
	is_system = facts->emulates_system;
	copies_instructions = facts->newest_version >= 3;
	counts_instructions = has_option(argc, argv, PLUGIN_COUNTS);
	memory_init(is_system, has_option(argc, argv, PLUGIN_HOLE));
	if (counts_instructions && qemu_plugin_scoreboard_new)
		cpu_instructions.scoreboard = qemu_plugin_scoreboard_new(sizeof(uint64_t));
	if (strcmp(facts->target, "x86_64") != 0)
		return refuse("tracepoints are for x86-64; use qemu-x86_64 or qemu-system-x86_64");
	if (!argc || strncmp(argv[0], PLUGIN_PIPE, strlen(PLUGIN_PIPE)) != 0)
		return refuse("the plugin needs a recorder; leave out -plugin, and put "
			      "`ptsight record --backend qemu --` before QEMU's command");
	if (!output_open(argv[0] + strlen(PLUGIN_PIPE), is_system))
		return refuse("the plugin cannot open the recorder's pipe; mount /proc");

	send_note(WIRE_LOADED);
	qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
	if (is_system) {
		if (facts->newest_version >= 3)
			qemu_plugin_register_vcpu_init_cb(plugin, on_new_cpu);
		qemu_plugin_register_atexit_cb(plugin, on_end, NULL);
		send_note(WIRE_BUFFERING);
		output_flush();
	} else {
		qemu_plugin_register_vcpu_syscall_cb(plugin, on_syscall);
		qemu_plugin_register_vcpu_syscall_ret_cb(plugin, on_return);
		prctl(PR_GET_NAME, qemu_name);
		pthread_atfork(NULL, NULL, forget_thread);
	}
	return 0;
}
