// The program behind format-1.data and format-2.data: a signal, a fork and a hundred calls. It was
// linked with -nostdlib -static -Wl,-N, which makes its code writable, so a trace holds every byte
// of it. The records of the vdso, which it does not use, were taken out.
	.globl _start
_start:
	mov $13, %eax // rt_sigaction(SIGUSR1, &action, NULL, 8)
	mov $10, %edi
	lea action(%rip), %rsi
	xor %edx, %edx
	mov $8, %r10d
	syscall
	mov $39, %eax // getpid()
	syscall
	mov %eax, %edi
	mov $10, %esi
	mov $62, %eax // kill(pid, SIGUSR1)
	syscall
	mov $57, %eax // fork()
	syscall
	test %eax, %eax
	jz child
	mov $61, %eax // wait4(-1, NULL, 0, NULL)
	mov $-1, %edi
	xor %esi, %esi
	xor %r10d, %r10d
	syscall
exit:
	mov $60, %eax
	xor %edi, %edi
	syscall

child:
	mov $100, %ecx
1:	call handler
	loop 1b
	jmp exit

handler:
	nop
	ret

restorer:
	mov $15, %eax
	syscall

action:
	.quad handler, 0x04000000, restorer, 0

	.section .note.GNU-stack, "", @progbits
