// What assembly and C agree on: places in `struct thread`, which GS points at, and special values.
#pragma once

#define THREAD_REGS 0
#define THREAD_FLAGS 128
#define THREAD_PC 136
#define THREAD_LOG 144
#define THREAD_SELF 152
#define THREAD_STACK_TOP 160
#define THREAD_DESTINATION 168
#define THREAD_CALLS 176
#define THREAD_EXIT 184
#define THREAD_ATTENTION 188
#define THREAD_IN_USE 192
#define THREAD_RESTART 196
#define THREAD_KICKED 200
#define THREAD_TARGET 208
#define THREAD_GATE_SP 216
#define THREAD_LEAVE 224

// Of a `struct held_call`, and of the one that a new call pushes out of a decoder's return stack.
#define HELD_CALL_BYTES 32
#define HELD_CALL_STALE_BYTE (64 * HELD_CALL_BYTES + 15)
#define HELD_CALL_STALE 0x80

// Values of thread.exit other than the number of an exit stub.
#define EXIT_NONE 0xffffffff // the thread was interrupted, or is new
#define EXIT_MISS 0xfffffffe // an indirect branch found no translation of thread.pc

// Results of gated_syscall() that the kernel never returns to user space.
#define GATE_SKIPPED (-512) // a signal came first, and the call was not made
#define GATE_REWOUND (-513) // a signal interrupted the call, and it is to be made again

#define TRAP_FLAG 0x100
#define DIRECTION_FLAG 0x400
#define OVERFLOW_FLAG 0x800
#define NESTED_TASK_FLAG 0x4000
#define ALIGNMENT_CHECK_FLAG 0x40000
#define CPUID_FLAG 0x200000
#define RARE_FLAGS \
	(TRAP_FLAG | DIRECTION_FLAG | NESTED_TASK_FLAG | ALIGNMENT_CHECK_FLAG | CPUID_FLAG)

#define USER_CODE_SEGMENT 0x33
#define USER_DATA_SEGMENT 0x2b

#define BOOT_STACK_BYTES 16384
