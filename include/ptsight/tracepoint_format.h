// What tracepoints and their recorders agree on. It is compiled into users' programs, so nothing
// here may change. Freestanding, and for the kernel too. docs/format.md has the grammar of the
// text.
#ifndef PTSIGHT_TRACEPOINT_FORMAT_H
#define PTSIGHT_TRACEPOINT_FORMAT_H

#ifdef __KERNEL__
#include <linux/types.h>
#else
#include <stdint.h>
#endif

#define PTSIGHT_MAX_PAYLOAD_BYTES 4064 // so that a record fits in a page
#define PTSIGHT_MAX_WORDS 4	       // of a point, in RSI, RDX, RCX and R8
#define PTSIGHT_SITE_BYTES 18
#define PTSIGHT_SITE_MARK 0x47841f0fu // its first four; the next four lead to its ptsight_site

/** In the section ptsight_sites. A text and a NUL follow, padded to four bytes. */
struct ptsight_site {
	int32_t code;	// from here to the NOP
	int32_t target; // from here to where an event's guard jumps, or 0; a guard has no text
};

static inline const char *ptsight_site_text(const struct ptsight_site *site)
{
	return (const char *)(site + 1);
}

/** An event's site has a list of these in RSI, and their number in RDX. */
struct ptsight_piece {
	const void *bytes;
	uint64_t size;
};

/** Ids from here up are hashes of definitions, and so mean the same in every process. */
enum ptsight_id {
	PTSIGHT_ID_DEFINITION = 1, // the payload is a text, without a NUL
	PTSIGHT_ID_LOST = 2,	   // two words: an enum ptsight_loss, and how many events
	PTSIGHT_ID_NAME = 3,	   // the thread's name, without a NUL
	PTSIGHT_ID_FILE = 4, // starts a payload file of gem5's; a word: the address of its name
	PTSIGHT_ID_CODE = 5, // only in a ring: an address, and the PTSIGHT_LINE_BYTES there
	PTSIGHT_ID_FIRST_NOTE = 16, // from here on, what ptsight.ko tells gem5 of the flow
	PTSIGHT_FIRST_HASH = 256,
};

enum ptsight_loss {
	PTSIGHT_LOST_TOO_LARGE,
	PTSIGHT_LOST_TOO_DEEP,
	PTSIGHT_LOST_NO_ROOM,
	PTSIGHT_LOST_NO_PAYLOAD, // only an importer says so
	PTSIGHT_LOSSES,
};

/** FNV-1a. */
static inline uint32_t ptsight_id_of(const char *text, uint64_t size)
{
	uint32_t hash = 0x811c9dc5u;
	while (size--)
		hash = (hash ^ (uint8_t)*text++) * 0x1000193u;
	return hash < PTSIGHT_FIRST_HASH ? hash + PTSIGHT_FIRST_HASH : hash;
}

/** What every transport carries. The payload follows, padded to eight bytes. */
struct ptsight_record {
	uint32_t id;
	uint16_t size;	// of the payload
	uint16_t cpu;	// plus one, or 0
	uint64_t stamp; // in a ring, the TSC; for a simulator, which has the time, pid << 32 | tid
};

static inline uint64_t ptsight_record_bytes(uint64_t payload_bytes)
{
	return sizeof(struct ptsight_record) + ((payload_bytes + 7) & ~(uint64_t)7);
}

// QEMU: `testl $PTSIGHT_DOORBELL, (%reg)` on a record that lies within one page.
#define PTSIGHT_DOORBELL 0x31535450

// Operands 0 and 1 are those two. QEMU 7.2 leaves a plugin's callback on after one that ends a
// page.
#define PTSIGHT_DOORBELL_CODE ".balign 8; testl %0, (%1); nop"

/** Before any record: a doorbell that reads itself shows the plugin where the guest's RAM lies. */
static inline void ptsight_greet_qemu(void)
{
	__asm__ volatile(".balign 16; 1: testl %0, 1b(%%rip); nop"
			 :
			 : "i"(PTSIGHT_DOORBELL)
			 : "cc");
}

// gem5: a point is m5_sum(id, four words, thread), and a record goes by m5_write_file.
#define PTSIGHT_GEM5_FILE_PREFIX "ptsight-"
#define PTSIGHT_GLIBC_TID_OFFSET 0x2d0	   // from %fs
#define PTSIGHT_FILE_TELLS_OF_FORKS 1	   // as the cpu of its first record
#define PTSIGHT_GEM5_POINT_SUFFIX ".point" // of a file with the definition of a kernel's point

// The kernel sends a record as m5_sum(head, four words, stamp), as often as it takes. All heads but
// the last have PTSIGHT_HEAD_MORE.
#define PTSIGHT_HEAD_MORE 1
#define PTSIGHT_HEAD_SIZE_SHIFT 1 // 12 bits
#define PTSIGHT_HEAD_CPU_SHIFT 13 // 15 bits
#define PTSIGHT_HEAD_MARK_SHIFT 28
#define PTSIGHT_HEAD_MARK 0xau

static inline uint64_t ptsight_head_of(uint32_t id, uint32_t size)
{
	return (uint64_t)id << 32 | PTSIGHT_HEAD_MARK << PTSIGHT_HEAD_MARK_SHIFT |
	       size << PTSIGHT_HEAD_SIZE_SHIFT;
}

// Native: the recorder's System V segment, whose id is in the environment.
#define PTSIGHT_VARIABLE "PTSIGHT_EVENTS"

// A program may clear its environment, so the recorder also sets the soft RLIMIT_LOCKS, which Linux
// passes on to every descendant and enforces for none: to this, plus a segment's id or QEMU's.
#define PTSIGHT_LIMIT_MARK (UINT64_C(0x70747369) << 32)
#define PTSIGHT_LIMIT_QEMU UINT32_MAX

/** A process that cannot have the segment says so by a datagram to this abstract Unix address. */
struct ptsight_mailbox {
	uint16_t family;
	char name[10];
	uint32_t segment_id;
};

static inline struct ptsight_mailbox ptsight_mailbox_of(uint32_t segment_id)
{
	const struct ptsight_mailbox mailbox = { 1, "\0ptsight", segment_id };
	return mailbox;
}
#define PTSIGHT_SEGMENT_MAGIC 0x3176657374707370u
#define PTSIGHT_OWNER_BITS \
	0x3fffffffu // of a robust futex; the kernel clears them if the owner dies
#define PTSIGHT_RING_BYTES (1u << 20)
#define PTSIGHT_RING_STRIDE (PTSIGHT_RING_BYTES + 4096) // a record goes on past the end
#define PTSIGHT_LINE_BYTES 256
#define PTSIGHT_MAX_RINGS 4096
#define PTSIGHT_MAX_DEPTH 4 // a thread has a ring for each level of signal handlers

enum ptsight_ring_state {
	PTSIGHT_RING_FREE,
	PTSIGHT_RING_CLAIMED,
	PTSIGHT_RING_OPEN, // pid and tid are set
};

struct ptsight_ring {
	uint32_t state, pid, tid;
	uint64_t head; // a running count of bytes
	uint8_t unused[40];
	uint64_t tail; // the recorder's, in a cache line of its own
	uint8_t unused_too[56];
};

/** The rings' bytes follow at PTSIGHT_SEGMENT_HEAD_BYTES. */
struct ptsight_segment {
	uint64_t magic;
	uint32_t life; // a robust futex that the recorder holds
	uint32_t ring_count;
	uint32_t rings_used; // none from here on has ever been claimed
	uint32_t unpatched;  // modules whose code could not be written to
	uint32_t wants_code; // as the hardware traces the flow through the patched sites
	uint64_t lost[4];    // by enum ptsight_loss
	struct ptsight_ring rings[PTSIGHT_MAX_RINGS];
	uint32_t pulse;		// changes five times a second unless the recorder is stopped; or 0
	uint32_t stopped_pulse; // at which a thread has found it standing still
};

#define PTSIGHT_SEGMENT_HEAD_BYTES (1u << 20)

static inline uint8_t *ptsight_ring_bytes(struct ptsight_segment *segment,
					  const struct ptsight_ring *ring)
{
	return (uint8_t *)segment + PTSIGHT_SEGMENT_HEAD_BYTES +
	       (ring - segment->rings) * PTSIGHT_RING_STRIDE;
}

#endif
