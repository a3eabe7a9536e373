// Every kind of branch, without a C library, for comparison with single-stepping.
	.globl _start
_start:
	mov $5, %ecx
1:	call with_argument
	loop 1b
	jrcxz 2f
	ud2
2:	mov $3, %ecx
	xor %eax, %eax
3:	loope 3b
	call 4f
4:	pop %r11
	lea table(%rip), %r11
	call *(%r11)
	lea 5f(%rip), %r11
	jmp *%r11
5:	lea 6f(%rip), %rax
	push %rax
	ret
6:	lea -64(%rsp), %rdi
	mov $32, %ecx
	rep stosb
	mov $39, %eax // getpid
	syscall
	mov $100, %edi
	call recurse
	mov $300, %ebx
7:	test $3, %bl
	jnz 8f
	call leaf
8:	dec %ebx
	jnz 7b
	mov $60, %eax
	xor %edi, %edi
	syscall

with_argument:
	push %rcx
	call drops_argument
leaf:
	rep ret

drops_argument:
	ret $8

recurse:
	dec %edi
	jz 1f
	call recurse
1:	ret

	.data
table:
	.quad leaf

	.section .note.GNU-stack, "", @progbits
