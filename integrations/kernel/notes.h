// What ptsight.ko tells gem5's importer, so that it can follow the flow of a whole system. A note
// is a record of m5_sums, whose id is its kind: four words, and then any text. Freestanding.
#pragma once

#include <ptsight/tracepoint_format.h>

#define NOTE_WORDS 4
#define NOTE_MAGIC 0x31776f6c66737470 // "ptsflow1"
#define NOTE_CODE_FILE PTSIGHT_GEM5_FILE_PREFIX "kernel.code"

/** Their addresses show where the kernel lies, and whether a list of symbols is its own. */
#define NOTE_ANCHOR schedule
#define NOTE_SECOND_ANCHOR vfree

enum note_kind {
	// The description, which the first of these starts. Its end, from NOTE_NEW_CODE on, is sent
	// again when the code has changed. That lies in NOTE_CODE_FILE, in the order of its notes.
	NOTE_KERNEL = PTSIGHT_ID_FIRST_NOTE, // NOTE_MAGIC, both anchors, and where modules start
	NOTE_CPU,			     // its APIC id, and the address of its file's name
	NOTE_GATE,			     // a vector, and its handler
	NOTE_NEW_CODE,
	NOTE_CODE,   // a start and a size
	NOTE_VDSO,   // a size
	NOTE_SYMBOL, // of a module: an address; the name
	NOTE_READY,

	NOTE_TASK,   // its stamp, which is pid << 32 | tid; its name from now on
	NOTE_MAP,    // pid << 32 | pages, a start, an offset, the file's size; the path or nothing
	NOTE_FORK,   // the child's stamp, and whether it goes on in a copy of its parent's stack
	NOTE_EXEC,   // no words; the new name
	NOTE_SWITCH, // the next task's stamp, and whether this one is dead
	NOTE_END,    // no more notes follow
	NOTE_KINDS_END,
};
