// Each header of events ends by including this file. The kernel's own would define the tracepoints
// a second time, so this one is empty, and fields.c reads the headers again by itself.
