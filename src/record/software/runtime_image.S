// The runtime's flat image, so that the library needs no file beside it.
	.section .rodata
	.balign 16
	.globl runtime_image, runtime_image_end
	.hidden runtime_image, runtime_image_end
runtime_image:
	.incbin RUNTIME_IMAGE_PATH
runtime_image_end:

	.section .note.GNU-stack, "", @progbits
