/* The compiled BPF filter, carried in the program. rules.mk names the file. */
	.section .rodata
	.globl filter_image, filter_image_size
	.balign 8
filter_image:
	.incbin FILTER_OBJECT
filter_image_end:
	.balign 8
filter_image_size:
	.quad filter_image_end - filter_image

	.section .note.GNU-stack, "", @progbits
