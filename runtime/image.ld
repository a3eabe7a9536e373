/* The runtime as one flat, position-independent image that starts with its runtime_header. */
SECTIONS
{
	. = 0;
	.text : { KEEP(*(.header)) *(.text .text.*) *(.rodata .rodata.*) }
	runtime_code_end = .;
	/* Data keeps off the pages of the code: writing near running code is slow. */
	.data ALIGN(4096) : { *(.data .data.*) *(.got .got.*) }
	.bss : { *(.bss .bss.*) *(COMMON) }
	runtime_end = ALIGN(4096);
	.rela.dyn : { *(.rela .rela.*) }
	ASSERT(SIZEOF(.rela.dyn) == 0, "nothing relocates the runtime: initialise no pointer statically")
	/DISCARD/ : { *(.eh_frame .note.* .comment .interp) }
}
