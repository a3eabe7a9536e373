// The part of QEMU's interface for plugins that ours uses, at its version 1 (QEMU 6.0 to 8.2).
// Debian has no header for it. QEMU's executable defines these functions.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define INTERFACE_VERSION 1
#define EXPORTED __attribute__((visibility("default")))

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
typedef void run_callback(unsigned cpu, void *data);
typedef void access_callback(unsigned cpu, uint32_t access, uint64_t vaddr, void *data);
typedef void syscall_callback(uint64_t plugin, unsigned cpu, int64_t number, uint64_t a, uint64_t b,
			      uint64_t c, uint64_t d, uint64_t e, uint64_t f, uint64_t g,
			      uint64_t h);
typedef void return_callback(uint64_t plugin, unsigned cpu, int64_t number, int64_t result);
typedef void exit_callback(uint64_t plugin, void *data);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, translation_callback *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, syscall_callback *callback);
void qemu_plugin_register_vcpu_syscall_ret_cb(uint64_t plugin, return_callback *callback);
void qemu_plugin_register_atexit_cb(uint64_t plugin, exit_callback *callback, void *data);
void qemu_plugin_register_vcpu_insn_exec_cb(struct guest_instruction *instruction,
					    run_callback *callback, int registers, void *data);
void qemu_plugin_register_vcpu_mem_cb(struct guest_instruction *instruction,
				      access_callback *callback, int registers, int accesses,
				      void *data);
void qemu_plugin_register_vcpu_tb_exec_inline(struct guest_block *block, int operation,
					      void *counter, uint64_t amount);

size_t qemu_plugin_tb_n_insns(const struct guest_block *block);
struct guest_instruction *qemu_plugin_tb_get_insn(const struct guest_block *block, size_t index);
const uint8_t *qemu_plugin_insn_data(const struct guest_instruction *instruction);
size_t qemu_plugin_insn_size(const struct guest_instruction *instruction);
void *qemu_plugin_insn_haddr(const struct guest_instruction *instruction);

struct guest_location *qemu_plugin_get_hwaddr(uint32_t access, uint64_t vaddr);
bool qemu_plugin_hwaddr_is_io(const struct guest_location *location);
uint64_t qemu_plugin_hwaddr_phys_addr(const struct guest_location *location);
const char *qemu_plugin_path_to_binary(void);

// What QEMU looks for in a plugin.
extern EXPORTED int qemu_plugin_version;
EXPORTED int qemu_plugin_install(uint64_t plugin, const struct qemu_facts *facts, int argc,
				 char **argv);
