// The page's own files as strings, so that the library needs none beside it.
	.section .rodata
	.globl html_page, html_style, html_scripts
	.hidden html_page, html_style, html_scripts
html_page:
	.incbin "export/html/page.html"
	.byte 0
html_style:
	.incbin "export/html/page.css"
	.byte 0
html_scripts:
	.incbin "export/html/profile.js"
	.incbin "export/html/elements.js"
	.incbin "export/html/flame.js"
	.incbin "export/html/table.js"
	.incbin "export/html/detail.js"
	.incbin "export/html/main.js"
	.byte 0

	.section .note.GNU-stack, "", @progbits
