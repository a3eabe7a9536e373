// Asking another program what it is.
#pragma once

#define ANSWER_BYTES 16384

/** Stores the start of what @program prints for @option, or "" if it cannot run. Returns @text. */
const char *program_answer(char *program, char *option, char text[ANSWER_BYTES]);
