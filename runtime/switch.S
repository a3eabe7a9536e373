// Every switch between the program, the runtime and the kernel. switch.h describes each routine.
// Nothing here or in the runtime's C code touches vector state, so none of it is saved.
#include <asm/unistd.h>

#include "layout.h"

#define REG(number) %gs:(THREAD_REGS + 8 * number)

.macro label name
	.globl \name
	.hidden \name
\name:
.endm

// Applies \move to every register but RAX, RCX, RSP and R11.
.macro plain_registers move
	\move %rdx, 2
	\move %rbx, 3
	\move %rbp, 5
	\move %rsi, 6
	\move %rdi, 7
	.irp number, 8, 9, 10, 12, 13, 14, 15
	\move %r\number, \number
	.endr
.endm

.macro save register, number
	mov \register, REG(\number)
.endm

.macro restore register, number
	mov REG(\number), \register
.endm

// C code needs the direction flag clear, and may use unaligned addresses. POPF is slow, and the
// flags are nearly always clear.
.macro clear_flags
	pushfq
	pop %rax
	test $(DIRECTION_FLAG | ALIGNMENT_CHECK_FLAG), %eax
	jz 9f
	push $0
	popfq
9:
.endm

// Likewise, most programs have only the arithmetic flags to load. It changes RAX.
.macro load_flags
	mov %gs:THREAD_FLAGS, %rax
	test $RARE_FLAGS, %eax
	jz 8f
	push %rax
	popfq
	jmp 9f
8:	xchg %al, %ah
	and $(OVERFLOW_FLAG >> 8), %al
	add $(0x80 - (OVERFLOW_FLAG >> 8)), %al
	sahf
9:
.endm

.macro load_syscall_arguments
	mov %rdi, %rax
	mov (%rsi), %rdi
	mov 16(%rsi), %rdx
	mov 24(%rsi), %r10
	mov 32(%rsi), %r8
	mov 40(%rsi), %r9
	mov 8(%rsi), %rsi
.endm

.macro save_preserved
	.irp register, %rbx, %rbp, %r12, %r13, %r14, %r15
	push \register
	.endr
	mov %rsp, %gs:THREAD_GATE_SP
.endm

// Whoever looks at a thread that waits, as LeakSanitizer does, finds the program's own stack.
.macro show_program
	restore %rbx, 3
	restore %rsp, 4
	restore %rbp, 5
	.irp number, 12, 13, 14, 15
	restore %r\number, \number
	.endr
.endm

.macro window start, end, skipped, interrupted
	.quad \start - header, \end - header, \skipped - header, \interrupted - header
.endm

.macro if_ordered target
	cmpl $0, control(%rip)
	jne \target
.endm

// A struct runtime_header.
	.section .header, "ax"
header:
label runtime_start
	.quad runtime_entry - header
	.quad boot_join - header
	.quad runtime_code_end - header
	.quad boot_parameters - header, control - header, own_mappings - header
	.quad runtime_end - header
	.quad checkpoint_done - header
	.quad kick - header, THREAD_KICKED
	window cache_enter, cache_enter_end, dispatch_again, dispatch_again
	window gate_window, gate_done, gate_skipped, gate_interrupted
	window legacy_gate_window, legacy_gate_done, gate_skipped, gate_skipped
	window clone_window, clone_done, clone_skipped, clone_skipped

	.text
label runtime_entry
	lea boot_stack + BOOT_STACK_BYTES(%rip), %rsp
	call boot_main

label cache_leave_at_call
	pushq (%rax)
	push %rax
	push %r11
	movb $HELD_CALL_STALE, HELD_CALL_STALE_BYTE(%rsp)
	mov %rsp, %gs:THREAD_CALLS
	mov %rax, %rsp
	restore %rax, 0
	jmp cache_leave

label cache_leave_at_return
	mov %rsi, %gs:THREAD_TARGET
	restore %rcx, 1
	restore %rsi, 6
	restore %rdi, 7
	jmp cache_leave

label cache_leave_at_jump
	mov %rax, %gs:THREAD_TARGET
	restore %rax, 0
	restore %rcx, 1
	jmp cache_leave

label cache_miss
	mov %rax, %gs:THREAD_PC
	movl $EXIT_MISS, %gs:THREAD_EXIT
	jmp 1f

label cache_leave
	save %rax, 0
	save %rcx, 1
1:	plain_registers save
	save %rsp, 4
	mov %r11, %gs:THREAD_LOG
	mov %gs:THREAD_STACK_TOP, %rsp
	pushfq
	popq %gs:THREAD_FLAGS
	jmp 2f

label dispatch_again
	movl $EXIT_NONE, %gs:THREAD_EXIT
	mov %gs:THREAD_STACK_TOP, %rsp
2:	clear_flags
	mov %gs:THREAD_SELF, %rdi
	call dispatch

// A signal that lands in here sends the thread to dispatch_again: nothing is lost before the jump.
label cache_enter
	cmpl $0, %gs:THREAD_ATTENTION
	jne dispatch_again
	if_ordered dispatch_again
	load_flags
	plain_registers restore
	restore %rax, 0
	restore %rcx, 1
	restore %rsp, 4
	mov %gs:THREAD_LOG, %r11
	jmp *%gs:THREAD_DESTINATION
label cache_enter_end

// A signal that lands between gate_window and gate_done sends the thread to one of the two labels
// after them. RCX tells which: the syscall instruction sets it.
label gated_syscall
	save_preserved
	load_syscall_arguments
	show_program
	xor %ecx, %ecx
label gate_window
	cmpl $0, %gs:THREAD_ATTENTION
	jne gate_skipped
	if_ordered gate_skipped
	syscall
label gate_done
	mov %gs:THREAD_GATE_SP, %rsp
	.irp register, %r15, %r14, %r13, %r12, %rbp, %rbx
	pop \register
	.endr
	ret
label gate_skipped
	mov $GATE_SKIPPED, %rax
	jmp gate_done
gate_interrupted:
	mov %eax, %gs:THREAD_RESTART
label gate_rewound
	mov $GATE_REWOUND, %rax
	jmp gate_done

// This call changes no register but RAX, so one that is to be made again counts as skipped.
label gated_legacy_syscall
	save_preserved
	plain_registers restore
	restore %rax, 0
	restore %rcx, 1
label legacy_gate_window
	cmpl $0, %gs:THREAD_ATTENTION
	jne gate_skipped
	if_ordered gate_skipped
	int $0x80
label legacy_gate_done
	jmp gate_done

// The child may share this stack, so it leaves it without a single access.
label clone_syscall
	push %rbx
	push %rbp
	mov %rdx, %rbx
	mov %rsp, %rbp
	load_syscall_arguments
clone_window:
	if_ordered clone_skipped
	syscall
clone_done:
	test %rax, %rax
	jz 1f
3:	pop %rbp
	pop %rbx
	ret
clone_skipped:
	mov $GATE_REWOUND, %rax
	jmp 3b
1:	cmp %rsp, %rbp
	je 2f
	mov %rsp, THREAD_REGS + 8 * 4(%rbx)
2:	mov THREAD_STACK_TOP(%rbx), %rsp
	mov %rbx, %rdi
	call spawn_child

label exit_thread
	mov $__NR_exit, %eax
	movl $0, %gs:THREAD_IN_USE
	syscall

label load_context
	mov %rdi, %rsp
label signal_restorer
	mov $__NR_rt_sigreturn, %eax
	syscall

label signal_entry
	clear_flags
	jmp signal_handler

label copy_checked
	mov %rdx, %rcx
label copy_access
	rep movsb
	mov $1, %eax
	ret
label copy_failed
	xor %eax, %eax
	ret

label fault_on_purpose
	hlt

label kick
	hlt

label checkpoint
	mov $__NR_getpid, %eax
	syscall
checkpoint_done:
	ret

.macro load register, number
	mov 8 * \number(%rax), \register
.endm

// Only IRET loads the stack pointer, the flags and the address without the program's stack.
label load_native
	mov %rdi, %rax
	push $USER_DATA_SEGMENT
	pushq 8 * 4(%rax)
	pushq THREAD_FLAGS(%rax)
	push $USER_CODE_SEGMENT
	pushq THREAD_PC(%rax)
	plain_registers load
	load %rcx, 1
	load %r11, 11
	load %rax, 0
	iretq

	.bss
	.balign 16
boot_stack:
	.zero BOOT_STACK_BYTES

	.section .note.GNU-stack, "", @progbits
