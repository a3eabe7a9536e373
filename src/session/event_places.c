// Copying stacks as the decoder reaches events.
#include "session/event_places.h"

#include "base/bytes.h"

#define NO_FRAME UINT32_MAX

/** Places of any size, in a row. */
struct place_queue {
	VECTOR(uint64_t) words;
	size_t start;
};

static int64_t time_between(uint64_t from, uint64_t to)
{
	return (int64_t)sign_extend(to - from, HINT_VALUE_BITS);
}

static size_t place_words(size_t depth)
{
	return ALIGN_UP(sizeof(struct event_place) + depth * sizeof(uint32_t), 8) / 8;
}

/** Drops the places before @time, and returns the first that remains, or NULL. */
static const struct event_place *first_since(struct place_queue *queue, uint64_t time)
{
	while (queue->start < queue->words.count) {
		const struct event_place *place = (const void *)(queue->words.items + queue->start);
		if (time_between(time, place->time) >= 0)
			return place;
		queue->start += place_words(place->depth);
	}
	return NULL;
}

/** Returns room for a place of up to @depth frames at the end, or NULL. */
static struct event_place *make_room(struct place_queue *queue, size_t depth)
{
	if (queue->start && queue->start >= queue->words.count / 2) {
		queue->words.count -= queue->start;
		memmove(queue->words.items, queue->words.items + queue->start,
			queue->words.count * sizeof(uint64_t));
		queue->start = 0;
	}
	return vector_reserve(&queue->words, queue->words.count + place_words(depth))
		       ? (void *)(queue->words.items + queue->words.count)
		       : NULL;
}

/** Returns the index of the frame of @function at @vaddr, which may be 0, or NO_FRAME. */
static uint32_t find_frame(struct event_places *places, struct decoder *decoder, uint32_t function,
			   uint64_t vaddr, bool is_after)
{
	// A function belongs to one file, so with an address it means the same in every process.
	for (uint64_t key = hash_mix(hash_mix(0, vaddr), key_of_pair(function, is_after));; key++) {
		struct map_entry *entry = map_ensure(&places->frames_by_key, key);
		if (!entry)
			return NO_FRAME;
		if (!entry->number) {
			struct event_frame frame = { function, vaddr != 0, is_after };
			if (vaddr) {
				frame.point = graph_locate(decoder->graph, &decoder->view,
							   vaddr - is_after);
				frame.point.vaddr += is_after;
				frame.point.module_vaddr += is_after;
			}
			if (!vector_push(&places->frames, frame))
				return NO_FRAME;
			entry->number = places->frames.count;
		}
		const struct event_frame *known = &places->frames.items[entry->number - 1];
		if (known->function == function && known->point.vaddr == vaddr &&
		    known->is_after == is_after)
			return (uint32_t)entry->number - 1;
	}
}

static bool copy_stack(struct event_places *places, struct decoder *decoder,
		       const struct stack *stack, struct event_place *place)
{
	uint64_t vaddr = decoder->left.vaddr;
	const struct frame *frame = stack->top;
	// The event of a call comes before the function's first instruction.
	struct code_point point = graph_locate(decoder->graph, &decoder->view, vaddr);
	bool is_after = point.function != frame->function ||
			point.module_vaddr !=
				decoder->graph->modules->functions.items[point.function].vaddr;
	for (; frame->kind != FRAME_BASE && place->depth < places->max_depth; frame--) {
		if (frame->kind == FRAME_LOCAL)
			continue;
		uint32_t index = find_frame(places, decoder, frame->function,
					    frame->kind == FRAME_SIGNAL ? 0 : vaddr, is_after);
		if (index == NO_FRAME)
			return false;
		place->frames[place->depth++] = index;
		is_after = frame->kind == FRAME_CALL;
		vaddr = is_after || frame->kind == FRAME_SIGNAL ? frame->return_vaddr : 0;
	}
	place->omitted = (uint32_t)(frame - stack->frames);
	return true;
}

static bool take_hint(struct analyser *analyser, uint64_t payload)
{
	struct event_places *places = analyser->choice->context;
	const struct thread_profile *thread = analyser->thread;
	uint64_t time = hint_value(payload);
	const struct stack *stack = &thread->counts.stack;
	struct decoder *decoder = trace_decoder(analyser->profile->trace);
	// Until tracing stops, the decoder may be behind the flow, and its stack another.
	if ((hint_kind(payload) != HINT_EVENT &&
	     (hint_kind(payload) != HINT_SYSCALL || !places->has_syscalls)) ||
	    decoder->state != DECODER_OFF || time_between(places->wanted_time, time) < 0 ||
	    (places->is_paused && *places->is_paused))
		return true;
	struct place_queue *queue =
		map_ensure_object(&places->queues, thread->thread->tid, sizeof(*queue));
	if (!queue)
		return false;
	first_since(queue, places->wanted_time);
	struct event_place *place =
		make_room(queue, MIN((size_t)(stack->top - stack->frames), places->max_depth));
	if (!place)
		return false;
	*place = (struct event_place){ time, stack->now };
	if (!copy_stack(places, decoder, stack, place))
		return false;
	queue->words.count += place_words(place->depth);
	return true;
}

void event_places_choose(struct event_places *places, struct session *session)
{
	// It cannot use threads, as it needs the whole stack at each event.
	static const struct analysis analysis = { "--stack", .hint = take_hint };
	profile_options_choose(&session->profile_options, &analysis)->context = places;
}

/** Returns false if more of the flow must be decoded. */
static bool take(struct event_places *places, uint32_t tid, uint64_t time,
		 const struct event_place **place)
{
	places->wanted_time = time;
	struct place_queue *queue = map_get(&places->queues, tid);
	const struct event_place *first = queue ? first_since(queue, time) : NULL;
	*place = first && !time_between(time, first->time) ? first : NULL;
	if (*place)
		queue->start += place_words(first->depth);
	return first != NULL;
}

int event_places_find(struct event_places *places, struct session *session,
		      const struct merged_event *event, const struct event_place **place,
		      struct ptsight_error *error)
{
	*place = NULL;
	// Of those that are lost, the thread tells only of one that is too large just where it
	// happens.
	if (event->stored.tid == NO_THREAD ||
	    (event->state == EVENT_LOST && event->loss.cause != PTSIGHT_LOST_TOO_LARGE))
		return 0;
	while (!take(places, event->stored.tid, event->stored.time, place) && !places->has_ended) {
		int more = session_read(session, error);
		TRY(more);
		places->has_ended = !more;
	}
	return 0;
}

void event_places_fini(struct event_places *places)
{
	map_each(entry, &places->queues) {
		struct place_queue *queue = entry->pointer;
		if (queue)
			vector_fini(&queue->words);
		free(queue);
	}
	map_fini(&places->queues);
	map_fini(&places->frames_by_key);
	vector_fini(&places->frames);
}
