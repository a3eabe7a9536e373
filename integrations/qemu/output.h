// The plugin's end of the recorder's pipe. Any thread may send.
#pragma once

#include "record/qemu/wire.h"

/** A whole machine is one process, which can buffer. A program may fork, exec or crash. */
bool output_open(const char *path, bool buffers);

/** Sends @event and its @payload, or nothing once the recorder has gone. */
void output_send(const struct stored_event *event, const void *payload);

void output_flush(void);
