// The page's own files as strings, so that the library needs none beside it.
	.section .rodata
	.globl html_page, html_style, html_scripts
	.hidden html_page, html_style, html_scripts
html_page:
	.incbin "render/export/html/page.html"
	.byte 0
html_style:
	.incbin "render/export/html/page.css"
	.byte 0
html_scripts: // each after those that it imports
			.incbin "render/export/html/elements.js"
	.incbin "render/export/html/runs.js"
	.incbin "render/export/html/measures.js"
	.incbin "render/export/html/scopes.js"
	.incbin "render/export/html/address.js"
	.incbin "render/export/html/search.js"
	.incbin "render/export/html/graph.js"
	.incbin "render/export/html/flame_paint.js"
	.incbin "render/export/html/flame.js"
	.incbin "render/export/html/graphs.js"
	.incbin "render/export/html/table.js"
	.incbin "render/export/html/listing.js"
	.incbin "render/export/html/both_sources.js"
	.incbin "render/export/html/detail.js"
	.incbin "render/export/html/heading.js"
	.incbin "render/export/html/main.js"
.byte 0

	.section .note.GNU-stack, "", @progbits
