// A run for generated gem5 logs: every kind of branch, and more of them than the importer holds.
	.globl _start
_start:
	mov $2200, %ebx
	mov $1, %r12d
1:	imul $69069, %r12d, %r12d
	inc %r12d
	test $0x10000, %r12d
	jz 2f
	call leaf
2:	lea leaf(%rip), %rax
	call *%rax
	jmp 3f
	ud2
3:	dec %ebx
	jnz 1b

	mov $3, %ecx
4:	loop 4b
	lea -64(%rsp), %rdi
	mov $32, %ecx
	rep stosb
	mov $39, %eax // getpid
	syscall
	mov $70, %edi
	call recurse
	lea 5f(%rip), %rax
	jmp *%rax
5:	mov $60, %eax
	xor %edi, %edi
	syscall

leaf:
	ret

recurse:
	dec %edi
	jz 1f
	call recurse
1:	ret

	.section .note.GNU-stack, "", @progbits
