// What the files of the fuzzer share. It runs in a scratch folder that seeds.py has filled.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

#define FILE_BREAK "\n-8<-\n"

/** Declares the twin that the linker calls in place of a function, and the function itself. */
#define WRAPPED(name) __typeof__(name) __real_##name, __wrap_##name

// libFuzzer calls these, or else replay.c does.
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/** Says what the product has done wrong, and aborts. */
PRINTF(1) _Noreturn void found(const char *format, ...);

// commands.c

/** Runs `ptsight @command @more`, checks what it prints, and returns its exit status. */
int run_ptsight(const char *command, const char *more);

/** Does the same with every decoder, and checks that all print the same. */
void compare_decoders(const char *command, const char *more);

// confine.c

/** While this is set, every path that is opened leads into the current folder. */
extern bool is_confined;

// pack.c

/**
 * Compresses the file at @path in place. If it @lists_members, with a FILE_BREAK between each two
 * and the name in the first line of each, they are first made a tar archive.
 */
void make_pack(const char *path, bool lists_members);

// remote.c

/** Sends @bytes to a new stub: as they are, or else each line as a packet. */
void talk_to_stub(const uint8_t *bytes, size_t size, bool is_raw);
