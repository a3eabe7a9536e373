// The PT encoder. Only a return that matches its call in both address and stack pointer is
// compressed; at any other the return stack is emptied, which every decoder agrees on.
#include "record/software/encoder.h"

#include "packet/hint.h"
#include "packet/write.h"
#include "record/software/log_runs.h"

#define PSB_PERIOD_BYTES 16384
#define MIN_PSBS_PER_RING 8
#define MNT_BYTES 11
#define PREFETCH_BYTES 768 // the log is in another core's cache

/** Landings this far apart are likely to be on different stacks. */
#define STACK_SWITCH_BYTES (16ul << 10)

// Log is encoded in slices, with room reserved for each: no entry makes more than three times its
// size in packets, but for PSBs and for the hints of the calls that were open before.
#define SLICE_BYTES 16384
#define SLICE_ROOM (4 * SLICE_BYTES)

/** The state that changes with every entry, for the compiler to keep in registers. */
struct hot {
	uint8_t *out;
	uint8_t *psb_due;
	uint64_t outcomes;
	unsigned count;
	unsigned compressible;
	unsigned silent_calls;
	uint64_t last_ip;
	struct open_call *calls, *calls_end;
};

static ALWAYS_INLINE void flush_outcomes(struct hot *h)
{
	h->out = write_tnt(h->out, h->outcomes, h->count);
	h->count = 0;
}

/** Adds up to eight outcomes. It leaves room for one more without another look. */
static ALWAYS_INLINE void add_outcomes(struct hot *h, uint64_t outcomes, unsigned count)
{
	const unsigned whole_packets = 36;
	h->outcomes = h->outcomes << count | outcomes;
	h->count += count;
	if (h->count >= MAX_TNT_BITS - 1) {
		h->count -= whole_packets;
		h->out = write_tnt(h->out, h->outcomes >> h->count, whole_packets);
	}
}

static ALWAYS_INLINE void put_ip(struct hot *h, enum packet_header header, uint64_t ip)
{
	flush_outcomes(h);
	h->out = write_ip(h->out, header, ip, &h->last_ip);
}

static ALWAYS_INLINE void put_hint(const struct encoder *encoder, struct hot *h,
				   enum hint_kind kind, uint64_t value)
{
	flush_outcomes(h);
	if (encoder->hints)
		h->out = write_mnt(h->out, hint_pack(kind, value));
}

/** Gives the next outcome or packet the time of the last LOG_TIME. */
static ALWAYS_INLINE void put_time(struct encoder *encoder, struct hot *h)
{
	flush_outcomes(h);
	if (encoder->clock_readings > 1)
		put_hint(encoder, h, HINT_DISCOUNT,
			 (encoder->clock_readings - 1) * encoder->clock_cost_ps);
	encoder->clock_readings = 0;
	encoder->time_ns = MAX(encoder->time_ns, tsc_scale_ns(encoder->scale, encoder->branch_tsc));
	h->out = write_tsc(h->out, encoder->time_ns);
}

static ALWAYS_INLINE void put_direct_branch(struct encoder *encoder, struct hot *h)
{
	put_time(encoder, h);
	put_hint(encoder, h, HINT_DIRECT_BRANCH, encoder->branch_vaddr);
}

/** Hands the open calls over to the decoder: from now on their returns get hints. */
static ALWAYS_INLINE void put_frames(struct encoder *encoder, struct hot *h)
{
	if (!encoder->hints)
		return;
	for (const struct open_call *call = h->calls; call < h->calls_end; call++)
		put_hint(encoder, h, HINT_FRAME, call->sp);
	h->calls_end = h->calls;
	h->compressible = 0;
}

static ALWAYS_INLINE void put_landing(struct encoder *encoder, struct hot *h, uint64_t sp)
{
	put_frames(encoder, h);
	put_hint(encoder, h, HINT_LANDING, sp);
	encoder->is_urgent |=
		sp - encoder->landing_sp + STACK_SWITCH_BYTES > 2 * STACK_SWITCH_BYTES;
	encoder->landing_sp = sp;
}

static ALWAYS_INLINE void put_psb(struct encoder *encoder, struct hot *h, uint64_t ip)
{
	flush_outcomes(h);
	if (encoder->aligns_psb) {
		store_u64(h->out, HEADER_PAD);
		h->out += (encoder->packets.items - h->out) & 7;
	}
	h->out = write_mode_64_bit(write_tsc(write_psb(h->out), encoder->time_ns));
	h->last_ip = encoder->running ? ip : 0;
	// perf expands this address against the one from before the PSB, so it must stand alone.
	if (encoder->running)
		h->out = write_ip_as(h->out, HEADER_FUP, ip_form_alone(ip), ip);
	h->out = write_psbend(h->out);
	if (encoder->scale) {
		put_hint(encoder, h, HINT_WALL_TIME, 0);
		put_hint(encoder, h, HINT_CLOCK_COST, encoder->clock_cost_ps);
		put_hint(encoder, h, HINT_DISCOUNT, 0);
	}
	h->psb_due = h->out + encoder->psb_period;
	h->compressible = 0;
}

/** Calls that are held and never logged may push this one out of a decoder's return stack. */
static ALWAYS_INLINE void add_call(const struct encoder *encoder, struct hot *h,
				   uint64_t return_vaddr, uint64_t sp)
{
	*h->calls_end++ = (struct open_call){ return_vaddr, sp };
	h->compressible += h->compressible < RETURN_STACK_ENTRIES && !encoder->holds_calls;
}

static ALWAYS_INLINE void add_return(struct encoder *encoder, struct hot *h, uint64_t target,
				     uint64_t sp)
{
	bool matches = h->calls_end != h->calls && h->calls_end[-1].return_vaddr == target &&
		       (h->calls_end[-1].sp == sp || !encoder->hints);
	if (likely(matches && h->compressible)) {
		h->calls_end--;
		h->compressible--;
		h->outcomes = h->outcomes << 1 | 1;
		h->count++;
		return;
	}
	if (matches) {
		h->calls_end--;
	} else {
		put_landing(encoder, h, sp);
		h->calls_end = h->calls;
		h->compressible = 0;
	}
	put_ip(h, HEADER_TIP, target);
}

static ALWAYS_INLINE void add_jump(struct encoder *encoder, struct hot *h, uint64_t target,
				   uint64_t sp)
{
	bool stays = h->calls_end != h->calls ? h->calls_end[-1].sp - sp - 1 < SMALL_FRAME_BYTES
					      : sp == encoder->landing_sp;
	if (unlikely(!stays && encoder->hints))
		put_landing(encoder, h, sp);
	put_ip(h, HEADER_TIP, target);
}

static void add_resume(struct encoder *encoder, struct hot *h, uint64_t ip, uint64_t sp)
{
	if (!encoder->has_started || encoder->handler_is_next)
		put_landing(encoder, h, sp);
	h->out = write_mode_64_bit(write_tsc(h->out, encoder->time_ns));
	put_ip(h, HEADER_TIP_PGE, ip);
	encoder->has_started = encoder->running = true;
	encoder->handler_is_next = false;
}

static void add_hint(struct encoder *encoder, struct hot *h, enum hint_kind kind, uint64_t value)
{
	if (kind == HINT_RESTART) {
		h->calls_end = h->calls;
		h->compressible = 0;
		encoder->has_started = encoder->handler_is_next = false;
	}
	put_frames(encoder, h);
	put_hint(encoder, h, kind, value);
	encoder->handler_is_next |= kind == HINT_SIGNAL;
	encoder->is_urgent |= kind == HINT_FORK;
	if (kind == HINT_SIGRETURN || kind == HINT_LANDING)
		encoder->landing_sp = value;
}

/** Its time tells it from the thread's other events, and so is later than all before. */
static void start_syscall(struct encoder *encoder, struct hot *h, uint64_t start_ns)
{
	encoder->syscalls.call.start_ns = encoder->syscall_ns = MAX(start_ns, encoder->time_ns + 1);
	put_hint(encoder, h, HINT_SYSCALL, encoder->syscall_ns);
}

/** Encodes an entry that the runtime itself wrote. */
static COLD void add_rare(struct encoder *encoder, struct hot *h, enum log_kind kind,
			  uint64_t address, uint64_t sp, uint64_t extra)
{
	if (kind == LOG_RESUME || kind == LOG_POSITION)
		encoder->time_ns =
			MAX(encoder->time_ns,
			    kind == LOG_RESUME ? MAX(extra, encoder->syscall_ns) : extra);
	if (!encoder->running && !encoder->may_lack_calls && kind != LOG_POSITION &&
	    h->out >= h->psb_due)
		put_psb(encoder, h, 0);
	encoder->may_lack_calls =
		encoder->holds_calls && (kind == LOG_RESUME || kind == LOG_SYSCALL);

	switch (kind) {
	case LOG_RESUME:
		add_resume(encoder, h, address, sp);
		break;
	case LOG_INTERRUPT:
		put_ip(h, HEADER_FUP, address);
		FALLTHROUGH;
	case LOG_SYSCALL:
		flush_outcomes(h);
		h->out = write_disable(h->out);
		encoder->running = false;
		if (kind == LOG_SYSCALL && extra)
			start_syscall(encoder, h, extra);
		break;
	case LOG_POSITION:
		put_psb(encoder, h, address);
		break;
	default:
		add_hint(encoder, h, (enum hint_kind)(address & 0xff), extra);
	}
}

/** Takes the outcomes at @log, up to eight, and returns how many there were. */
static ALWAYS_INLINE unsigned take_outcomes(struct hot *h, const uint8_t *log, size_t left)
{
	uint64_t word = load_u64(log);
	uint64_t others = word & 0xfefefefefefefefe;
	unsigned count = others ? (unsigned)__builtin_ctzll(others) / 8 : 8;
	count = (unsigned)MIN(count, left);
	// The multiplication gathers the low bit of each byte, the first one highest.
	uint64_t gathered = (word & 0x0101010101010101) * 0x8040201008040201 >> 56;
	add_outcomes(h, gathered >> (8 - count), count);
	h->silent_calls = count ? 0 : h->silent_calls;
	return count;
}

/** A tail call leaves nothing on the stack but the return address. */
static ALWAYS_INLINE bool may_be_tail_call(const struct hot *h, uint64_t sp)
{
	return h->calls_end == h->calls || h->calls_end[-1].sp - sp - 9 >= SMALL_FRAME_BYTES - 8;
}

static ALWAYS_INLINE bool may_leave_function(const struct encoder *encoder, const struct hot *h,
					     uint64_t target, uint64_t sp)
{
	struct margins margins = encoder->branch_margins;
	if (!margins.after)
		return may_be_tail_call(h, sp);
	return target - encoder->branch_vaddr + margins.before >=
	       (uint64_t)margins.before + margins.after;
}

/** Adds the times of a timed log. Returns false if the entry is yet to be encoded as in any log. */
static ALWAYS_INLINE bool add_timed(struct encoder *encoder, struct hot *h, enum log_kind kind,
				    uint64_t address, uint64_t sp, const uint8_t *extra)
{
	if (kind >= LOG_TIME && kind <= LOG_TIMED_EXIT) {
		encoder->branch_vaddr = address;
		encoder->branch_margins = (struct margins){ (uint32_t)sp, (uint32_t)(sp >> 32) };
		encoder->branch_tsc = load_u64(extra);
		encoder->clock_readings++;
		if (unlikely(h->out >= h->psb_due))
			put_psb(encoder, h, address);
		if (kind == LOG_TIMED_CONDITIONAL)
			put_time(encoder, h);
		if (kind == LOG_TIMED_EXIT || (kind == LOG_TIMED_JUMP && may_be_tail_call(h, sp)))
			put_direct_branch(encoder, h);
		return true;
	}
	if (kind == LOG_CALL) {
		add_call(encoder, h, address, sp);
		put_direct_branch(encoder, h);
		return true;
	}
	if (kind == LOG_RETURN || kind == LOG_CALL_INDIRECT ||
	    (kind == LOG_JUMP && may_leave_function(encoder, h, address, sp)))
		put_time(encoder, h);
	return false;
}

/** Encodes the entry at @log, and returns its size; 0 if no whole entry is there. */
static ALWAYS_INLINE size_t take_entry(struct encoder *encoder, struct hot *h, const uint8_t *log,
				       size_t left, bool is_timed)
{
	enum log_kind kind = *log;
	if (kind == LOG_PLACE && likely(left >= LOG_PLACE_BYTES)) {
		// After a silent call the address might fit any depth of a recursion.
		if (unlikely(h->out >= h->psb_due) && !h->silent_calls)
			put_psb(encoder, h, (uint64_t)((int64_t)load_u64(log) >> 8));
		return LOG_PLACE_BYTES;
	}
	size_t size = log_entry_bytes(kind);
	if (unlikely(size > left || kind > LOG_HINT))
		return 0;
	uint64_t address = (uint64_t)((int64_t)load_u64(log) >> 8);
	if (kind == LOG_TARGET) {
		h->silent_calls = 0;
		put_ip(h, HEADER_TIP, address);
		return size;
	}
	uint64_t sp = load_u64(log + offsetof(struct log_entry, sp));
	const uint8_t *extra = log + offsetof(struct log_entry, extra);

	if (is_timed && add_timed(encoder, h, kind, address, sp, extra))
		return size;
	if (kind == LOG_CALL || kind == LOG_EARLIER_CALL) {
		add_call(encoder, h, address, sp);
		h->silent_calls += kind == LOG_CALL;
		return size;
	}
	if (unlikely(kind >= LOG_ARGUMENTS && kind <= LOG_RESULT)) {
		syscall_log_take(&encoder->syscalls, kind, address, sp, load_u64(extra));
		return size;
	}
	unsigned silent_calls = h->silent_calls;
	h->silent_calls = 0;
	if (kind == LOG_RETURN) {
		add_return(encoder, h, address, sp + 8);
	} else if (kind == LOG_JUMP) {
		add_jump(encoder, h, address, sp);
	} else if (kind == LOG_CALL_INDIRECT) {
		add_call(encoder, h, address, sp);
		address = sign_extend(load_u64(extra), 56); // as the log has every other address
		put_ip(h, HEADER_TIP, address);
	} else {
		if (silent_calls && (kind == LOG_INTERRUPT || kind == LOG_POSITION))
			put_hint(encoder, h, HINT_CALLS_BEFORE, silent_calls);
		struct hot copy = *h; // so that the original never has its address taken
		add_rare(encoder, &copy, kind, address, sp, load_u64(extra));
		*h = copy;
		return size;
	}
	if (unlikely(h->out >= h->psb_due))
		put_psb(encoder, h, address);
	return size;
}

/** Takes the outcomes and targets at @at, in a log whose calls are held. */
static ALWAYS_INLINE const uint8_t *take_run(const struct encoder *encoder, struct hot *h,
					     const uint8_t *at, const uint8_t *stop)
{
	h->silent_calls = 0;
	if (encoder->feed) {
		flush_outcomes(h);
		size_t size = (size_t)(h->out - encoder->packets.items);
		feed_packets(encoder->feed, encoder->packets.items, size);
		h->out -= size;
		h->psb_due = h->out + MAX(h->psb_due - h->out - (ptrdiff_t)size, 0);
		return log_run_feed(encoder->feed, at, stop);
	}
	struct packet_run run = { h->out, h->last_ip, h->outcomes, h->count };
	at = log_run_encode(&run, at, stop);
	h->out = run.out;
	h->last_ip = run.last_ip;
	h->outcomes = run.outcomes;
	h->count = run.count;
	return at;
}

static bool reserve_slice(struct encoder *encoder)
{
	size_t calls = encoder->calls.count;
	encoder->failed |=
		!vector_reserve(&encoder->calls, calls + SLICE_BYTES / LOG_SHORT_ENTRY_BYTES + 1) ||
		!vector_reserve(&encoder->packets,
				encoder->packets.count + SLICE_ROOM + calls * MNT_BYTES);
	return !encoder->failed;
}

/** Encodes the entries that start in the first slice of @size bytes; returns the bytes taken. */
static ALWAYS_INLINE size_t encode_slice(struct encoder *encoder, const uint8_t *log, size_t size,
					 bool is_timed)
{
	uint8_t *packets = encoder->packets.items;
	struct hot h = {
		.out = packets + encoder->packets.count,
		.psb_due = packets + MAX(encoder->psb_due, 0),
		.outcomes = encoder->outcomes,
		.count = encoder->outcome_count,
		.compressible = encoder->compressible,
		.silent_calls = encoder->silent_calls,
		.last_ip = encoder->last_ip,
		.calls = encoder->calls.items,
		.calls_end = encoder->calls.items + encoder->calls.count,
	};
	const uint8_t *at = log, *end = log + size, *slice_end = log + MIN(size, SLICE_BYTES);
	const uint8_t *runs_end =
		encoder->holds_calls ? MIN(slice_end, end - MIN(size, LOG_RUN_MARGIN_BYTES)) : log;
	while (at < slice_end) {
		if (!is_timed && at < runs_end && (*at <= LOG_TAKEN || *at == LOG_TARGET)) {
			at = take_run(encoder, &h, at, runs_end);
			continue;
		}
		__builtin_prefetch(at + PREFETCH_BYTES);
		unsigned count = take_outcomes(&h, at, (size_t)(end - at));
		at += count;
		if (count == 8 || unlikely(at == end))
			continue;
		size_t taken = take_entry(encoder, &h, at, (size_t)(end - at), is_timed);
		if (unlikely(!taken))
			break;
		at += taken;
	}
	encoder->packets.count = (size_t)(h.out - packets);
	encoder->psb_due = h.psb_due - packets;
	encoder->outcomes = h.outcomes;
	encoder->outcome_count = h.count;
	encoder->compressible = h.compressible;
	encoder->silent_calls = h.silent_calls;
	encoder->last_ip = h.last_ip;
	encoder->calls.count = (size_t)(h.calls_end - h.calls);
	return (size_t)(at - log);
}

void encoder_restart(struct encoder *encoder, uint64_t ring_bytes)
{
	uint64_t period = ring_bytes ? ring_bytes / MIN_PSBS_PER_RING : PSB_PERIOD_BYTES;
	encoder->aligns_psb = ring_bytes != 0;
	encoder->psb_period = (unsigned)MIN(period, PSB_PERIOD_BYTES);
	encoder->psb_due = 0;
}

struct encoder encoder_new(bool hints, uint64_t ring_bytes)
{
	struct encoder encoder = { .hints = hints };
	encoder_restart(&encoder, ring_bytes);
	return encoder;
}

bool encoder_needs_places(uint64_t ring_bytes)
{
	// Otherwise a loop of conditional branches has a PSB only for each chunk of the log, and
	// that makes a byte for every six of its own.
	return ring_bytes && ring_bytes / 4 < LOG_CHUNK_BYTES / 6 + PSB_PERIOD_BYTES;
}

size_t encoder_add(struct encoder *encoder, const uint8_t *log, size_t size)
{
	size_t done = 0;
	for (size_t taken = 1; taken && done < size && reserve_slice(encoder); done += taken)
		taken = encoder->scale ? encode_slice(encoder, log + done, size - done, true)
				       : encode_slice(encoder, log + done, size - done, false);
	return done;
}

static void append_hint(struct encoder *encoder, enum hint_kind kind, uint64_t value)
{
	uint8_t *packets = encoder->packets.items;
	encoder->packets.count =
		(size_t)(write_mnt(packets + encoder->packets.count, hint_pack(kind, value)) -
			 packets);
}

void encoder_add_place(struct encoder *encoder, uint64_t vaddr, uint64_t time_ns)
{
	if (!encoder->has_started || !reserve_slice(encoder))
		return;
	uint8_t *packets = encoder->packets.items;
	uint8_t *end = write_tnt(packets + encoder->packets.count, encoder->outcomes,
				 encoder->outcome_count);
	encoder->outcome_count = 0;
	// A timed trace has the time already, and each TSC there stands for a reading of the clock.
	if (time_ns > encoder->time_ns && !encoder->scale)
		end = write_tsc(end, encoder->time_ns = time_ns);
	encoder->packets.count = (size_t)(end - packets);
	if (encoder->silent_calls)
		append_hint(encoder, HINT_CALLS_BEFORE, encoder->silent_calls);
	encoder->silent_calls = 0;
	append_hint(encoder, HINT_PLACE, vaddr);
}

void encoder_add_hint(struct encoder *encoder, enum hint_kind kind, uint64_t value)
{
	if (encoder->has_started && reserve_slice(encoder))
		append_hint(encoder, kind, value);
}

void encoder_flush(struct encoder *encoder)
{
	if (!reserve_slice(encoder))
		return;
	uint8_t *packets = encoder->packets.items;
	uint8_t *end = write_tnt(packets + encoder->packets.count, encoder->outcomes,
				 encoder->outcome_count);
	store_u64(end, HEADER_PAD);
	encoder->packets.count = ALIGN_UP((size_t)(end - packets), 8);
	encoder->outcome_count = 0;
}

void encoder_clear(struct encoder *encoder)
{
	encoder->psb_due -= (int64_t)encoder->packets.count;
	encoder->packets.count = 0;
	encoder->is_urgent = false;
}

void encoder_fini(struct encoder *encoder)
{
	vector_fini(&encoder->packets);
	vector_fini(&encoder->calls);
	syscall_log_fini(&encoder->syscalls);
}
