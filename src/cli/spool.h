// Output while a program is being recorded. A reader that stalls, or a terminal under Ctrl-S, would
// stop the recorder and so the program; therefore a thread of its own does the writing, in order.
#pragma once

#include <stdbool.h>

/** From now on, jobs wait for that thread. */
void spool_open(void);

/** Has @job(@context) run after all earlier ones; at once, if the spool is not open. */
void spool_add(void (*job)(void *context), void *context);

/** Likewise writes @line, which it copies, to stderr. Beyond some thousands, lines are dropped. */
void spool_add_line(const char *line);

/** Tells whether any job has not finished. Once it is false, all that they stored can be read. */
bool spool_is_busy(void);

/** Waits for the jobs. Later ones run at once. */
void spool_close(void);
