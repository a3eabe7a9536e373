// The decoder of one PT stream: tokens and code in, reports to a listener out.
//
// It streams: it takes bytes in pieces of any size, and reports nothing for which they hold no
// evidence yet. By itself it is the plain path, which handles every case one block at a time. A
// listener may add a fast walk for the common cases.
#pragma once

#include "flow/listener.h"
#include "flow/returns.h"
#include "packet/feed.h"
#include "packet/tokenise.h"

#define MAX_WAITING_OUTCOMES 128 // that a TIP may be deferred past, wherever the windows end
#define MAX_WAITING_TOKENS 4	 // whose meaning depends on one that has not come yet
#define MAX_WAITING_EVENTS (MAX_WAITING_OUTCOMES + MAX_WAITING_TOKENS)
#define STAMP_INDEX_LANES 8

/** Buffers for one window. Decoders that never pause can take turns with the same ones. */
struct workspace {
	uint8_t window[WINDOW_BYTES + WINDOW_SLACK_BYTES];
	uint8_t outcomes[MAX_WAITING_OUTCOMES + WINDOW_OUTCOMES];
	struct token tokens[MAX_WAITING_TOKENS + WINDOW_TOKENS];
	struct stamp stamps[MAX_WAITING_EVENTS + WINDOW_STAMPS];

	// For a number of outcomes and tokens, the index of the stamp that is current after them.
	// It spares a fast walk a search of unpredictable length at each call, and is filled on
	// demand.
	bool has_stamp_indexes;
	uint32_t event_count;
	uint16_t stamp_indexes[MAX_WAITING_EVENTS + WINDOW_OUTCOMES + WINDOW_TOKENS +
			       STAMP_INDEX_LANES];
};

enum decoder_state {
	DECODER_SEEKING,     // it needs a place to start from
	DECODER_OFF,	     // tracing is off
	DECODER_SYNCED,	     // a PSB or an overflow has named `target`, which may turn out false
	DECODER_DIVERTING,   // the flow goes on at `target`, once the host has said in which thread
	DECODER_SWITCHING,   // likewise, at the kernel's switch to the next thread
	DECODER_RUNNING,     // `place` runs next
	DECODER_INTERRUPTED, // the next token says where the flow went
};

/** What knows whose stream it is. */
struct decoder_host {
	/**
	 * Sets `context`, `view.space` and `time_ns` for the flow at `target`, and `left` too if
	 * the thread changes. Returns false to pause the decoder instead.
	 */
	bool (*enter)(void *host, struct decoder *decoder);
	/** Tells whether to pause before the clock reads @tsc. NULL if never. */
	bool (*waits)(const void *host, uint64_t tsc);
	/** The decoder does pause for that reason. */
	void (*waiting)(void *host, uint64_t tsc);
	/** Counts a gap that comes before any thread. */
	void (*lost)(void *host, enum gap_kind kind);
	/** Tells whether an address filter leaves out @vaddr. NULL if there is none. */
	bool (*leaves_out)(void *host, struct decoder *decoder, uint64_t vaddr);
	/** Takes the decoder's `lock`, if any, and puts back what others may have changed. */
	void (*relock)(void *host);
};

struct decoder {
	struct graph *graph;
	struct workspace *workspace;
	const struct listener *listener;
	struct decoder_host host;
	void *host_context;
	struct tokeniser tokeniser;
	unsigned lane;
	pthread_mutex_t *lock; // that it holds, as other lanes are at work; or NULL

	// What a fast walk reads and moves on.
	struct place place;
	uint32_t position; // of the next outcome in the workspace
	const struct token *token;
	const struct stamp *stamp; // the clock, as last read
	spent_t reported;	   // how much of it the listener has had, or is to have none of
	struct returns returns;

	// The thread.
	void *context; // the listener's; NULL before the first thread
	struct view view;
	bool is_in_view; // the graph's caches fit that
	uint64_t time_ns;
	struct departure left;

	enum decoder_state state;
	uint64_t target;
	bool begins_trace;
	bool keeps_time; // the thread is charged for the time until tracing goes on
	bool was_off;	 // or may have been, before it
	enum x86_mode next_mode;
	uint64_t cr3;		 // or 0
	struct packet_note note; // that waits for its FUP
	uint64_t passed_tsc;	 // what waits() has last allowed
	bool in_gap;
	enum gap_kind underflow_kind; // what a compressed return without a call is due to
	bool is_paused;		      // within the workspace's window

	// Detection of a cycle that uses no trace.
	const struct block *silent_mark;
	uint64_t silent_steps;
	uint64_t calls_before; // see HINT_CALLS_BEFORE

	// Between two windows.
	uint8_t unparsed[2 * MAX_PACKET_BYTES];
	uint8_t waiting[MAX_WAITING_OUTCOMES];
	struct token waiting_tokens[MAX_WAITING_TOKENS]; // never together with outcomes
	uint32_t unparsed_count, waiting_count, waiting_token_count;
	struct stamp clocks[MAX_WAITING_EVENTS + 2]; // as last read, and before each later event
	uint32_t later_clocks;
};

/**
 * Decodes the next @size bytes of the stream, and returns how many it took: all, unless it pauses.
 * A paused decoder first goes on with what it has. The fields up to `tokeniser` must be set.
 */
size_t decoder_feed(struct decoder *decoder, const uint8_t *bytes, size_t size);

/** Readies @feed for a decoder that never pauses. It has the workspace until its last drain. */
void decoder_open_feed(struct decoder *decoder, struct feed *feed);
void decoder_drain_feed(struct decoder *decoder, struct feed *feed);

/** Tells a decoder that is not paused that bytes are missing before the next ones. */
void decoder_skip(struct decoder *decoder, enum gap_kind kind);

/** Makes the graph's caches fit the thread's code as of @time_ns. */
void decoder_enter_view(struct decoder *d, uint64_t time_ns);

/** Tells whether the bytes so far end within a packet, or while the traced code was running. */
bool decoder_is_midway(const struct decoder *decoder);

/** Lets other lanes go on, while a walk touches only its own lane and thread. */
static inline void decoder_unlock(struct decoder *d)
{
	d->graph->walks++;
	pthread_mutex_unlock(d->lock);
}

static inline void decoder_relock(struct decoder *d)
{
	d->graph->walks--;
	d->host.relock(d->host_context);
	d->is_in_view = false;
}

/** Fills the `stamp_indexes` of the window at hand. */
void decoder_index_stamps(struct decoder *decoder);

/** Moves @stamp on to the clock after @events outcomes and tokens of the window. */
static inline const struct stamp *stamp_after(const struct stamp *stamp, size_t events)
{
	while (stamp[1].event < events)
		stamp++;
	return stamp;
}

static inline void decoder_read_clock(struct decoder *d)
{
	d->stamp = stamp_after(d->stamp, d->position + (size_t)(d->token - d->workspace->tokens));
}

/** Gives the running thread the time up to the last outcome or token that was taken. */
static inline void decoder_report_spent(struct decoder *d)
{
	decoder_read_clock(d);
	spent_t spent = d->stamp->spent - d->reported;
	d->reported = d->stamp->spent;
	if (spent[SPENT_CYCLES] || spent[SPENT_TICKS])
		d->listener->spent(d->context, spent);
}

/** Says why instructions are missing. The @decoder that reports it, or NULL, knows of the code. */
const char *gap_explain(enum gap_kind kind, const struct decoder *decoder);
