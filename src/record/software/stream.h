// One traced thread as the recorder sees it: a slot to read, and a stream of packets to write.
#pragma once

#include "event/event.h"
#include "record/software/encoder.h"
#include "record/software/notes.h"
#include "record/software/sampler.h"
#include "record/software/thread_time.h"

struct stream {
	struct slot *slot;
	uint8_t *memory;
	uint64_t serial;
	uint32_t pid, tid;
	uint32_t number;

	uint64_t log_tail; // read up to here
	uint64_t log_head; // and to be read up to here in this round
	uint32_t note_tail;
	bool is_over;	    // the thread logs no more, as of before `log_head` was read
	bool is_broken;	    // the program has scribbled on the log
	bool is_replaced;   // by an exec of the same thread id
	bool is_seized;	    // the thread is in an exec that the recorder follows
	bool has_made_exec; // and that has succeeded
	bool is_at_exec;    // it began with a new program, whose runtime is to start the slot

	struct filters *filters; // during an exec; or NULL

	struct event_batch events;
	struct sampler *sampler;    // the recorder's, to be polled during long work
	struct flow_sink flow_sink; // or zeros
	unsigned lane;		    // of the consumer that last read it
	pthread_mutex_t *sink_lock; // while other consumers are at work; or NULL
	bool compresses;
	struct thread_time time;
	struct encoder encoder;
	uint64_t offset; // in the stream, of the encoder's packets
	uint64_t sent_ns;
};

/** Passes on the thread's notes. Returns how many there were that somebody may wait for. */
int stream_read_notes(struct stream *stream, struct recorder *recorder,
		      struct ptsight_error *error);

/** Moves `log_head` on over what a running thread has written and can no longer take back. */
void stream_look_ahead(struct stream *stream);

/**
 * Encodes the log up to `log_head`, and with @to_the_end also what the thread wrote beyond that.
 * Returns 1 if there was anything.
 */
int stream_read_log(struct stream *stream, const struct sink *sink, bool to_the_end,
		    struct ptsight_error *error);

/** Encodes the wait that the thread is in, as far as it has got. The log has just been read. */
int stream_add_wait(struct stream *stream, struct ptsight_error *error);

/** Sends the packets that the encoder holds. */
int stream_flush(struct stream *stream, const struct sink *sink, struct ptsight_error *error);
