// Instructions as text.
#pragma once

#include "x86/insn.h"

#define X86_TEXT_BYTES 128

/** Writes the instruction at @bytes, which is at @vaddr, in AT&T syntax, and returns @text. */
const char *x86_text(enum x86_mode mode, const uint8_t *bytes, size_t size, uint64_t vaddr,
		     char text[X86_TEXT_BYTES]);
