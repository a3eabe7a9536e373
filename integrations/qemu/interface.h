// The part of QEMU's interface for plugins that ours uses, from its version 1 (QEMU 6.0 to 8.2) to
// 4 (9.2 and 10). Debian 12 has no header for it. QEMU's executable defines these functions.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define IN_SOME_VERSIONS __attribute__((weak, visibility("default"))) // and NULL in the others

// The values of QEMU's enums that we pass.
#define USES_NO_REGISTERS 0
#define ON_ANY_ACCESS 3
#define INLINE_ADD 0

struct guest_block;
struct guest_instruction;
struct guest_location;

/** Only its start. */
struct qemu_facts {
	const char *target;
	int oldest_version, newest_version;
	bool emulates_system;
};

typedef void translation_callback(uint64_t plugin, struct guest_block *block);
typedef void cpu_callback(uint64_t plugin, unsigned cpu);
typedef void run_callback(unsigned cpu, void *data);
typedef void access_callback(unsigned cpu, uint32_t access, uint64_t vaddr, void *data);
typedef void syscall_callback(uint64_t plugin, unsigned cpu, int64_t number, uint64_t a, uint64_t b,
			      uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g,
			      uint64_t h);
typedef void return_callback(uint64_t plugin, unsigned cpu, int64_t number, int64_t result);
typedef void exit_callback(uint64_t plugin, void *data);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, translation_callback *callback);
void qemu_plugin_register_vcpu_init_cb(uint64_t plugin, cpu_callback *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, syscall_callback *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t plugin, return_callback *callback);
void qemu_plugin_register_atexit_cb(uint64_t plugin, exit_callback *callback, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct guest_instruction *instruction,
					    run_callback *callback, int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct guest_instruction *instruction,
				      access_callback *callback, int registers, int accesses,
				      void *data);

size_t qemu_plugin_tb_n_insns(const struct guest_block *block);
struct guest_instruction *qemu_plugin_tb_get_insn(const struct guest_block *block, size_t index);
/** Up to version 2 it returns the bytes. From 3 on it copies them, and returns their number. */
const uint8_t *qemu_plugin_insn_data(const struct guest_instruction *instruction, uint8_t *bytes,
				     size_t size);
size_t qemu_plugin_insn_size(const struct guest_instruction *instruction);
void *qemu_plugin_insn_haddr(const struct guest_instruction *instruction);

struct guest_location *qemu_plugin_get_hwaddr(uint32_t access, uint64_t vaddr);
bool qemu_plugin_hwaddr_is_io(const struct guest_location *location);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct guest_location *location);
const char *qemu_plugin_path_to_binary(void);

// Version 1 counts in one word.
IN_SOME_VERSIONS void qemu_plugin_register_vcpu_tb_exec_inline(struct guest_block *block,
							       int operation, void *counter,
							       uint64_t amount);

// From version 2 on, each CPU has its own.
struct cpu_counters {
	struct scoreboard *scoreboard;
	size_t offset;
};

IN_SOME_VERSIONS struct scoreboard *qemu_plugin_scoreboard_new(size_t bytes_of_each);
IN_SOME_VERSIONS uint64_t qemu_plugin_u64_sum(struct cpu_counters counters);
IN_SOME_VERSIONS void
qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(struct guest_block *block, int operation,
						  struct cpu_counters counters, uint64_t amount);

// Version 4 reads the guest's memory, into an array of GLib's.
struct byte_array {
	uint8_t *bytes;
	unsigned size;
};

IN_SOME_VERSIONS struct byte_array *g_byte_array_new(void);
IN_SOME_VERSIONS bool qemu_plugin_read_memory_vaddr(uint64_t vaddr, struct byte_array *array,
						    size_t size);

// What QEMU looks for in a plugin.
extern EXPORTED int qemu_plugin_version;
EXPORTED int qemu_plugin_install(uint64_t plugin, const struct qemu_facts *facts, int argc,
				 char **argv);
