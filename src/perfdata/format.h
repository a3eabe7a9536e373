// The layout of perf.data, as far as the kernel's header does not give it. docs/format.md explains
// what ptsight adds.
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#define PERF_MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"
#define FORMAT_VERSION 2
#define PLAIN_FORMAT_VERSION 1 // of a trace that is not compressed

struct file_section {
	uint64_t offset, size;
};

struct file_header {
	char magic[8];
	uint64_t size;
	uint64_t attr_size; // of one attribute with the section of its ids
	struct file_section attrs, data;
	struct file_section event_types; // perf ignores it; ours starts at the first OWN_JIT_NAME
	uint64_t features[4];
};

enum user_record_type {
	USER_RECORD_ATTR = 64,
	USER_RECORD_TRACING_DATA = 66,
	USER_RECORD_BUILD_ID = 67,
	PERF_RECORD_FINISHED_ROUND = 68,
	PERF_RECORD_AUXTRACE_INFO = 70,
	PERF_RECORD_AUXTRACE = 71,
	PERF_RECORD_EVENT_UPDATE = 78,
	USER_RECORD_FEATURE = 80,
	USER_RECORD_COMPRESSED = 81,
	USER_RECORD_COMPRESSED2 = 83,
};

#define MISC_HAS_BUILD_ID_SIZE (1 << 15)

enum feature {
	FEATURE_BUILD_ID = 2,
	FEATURE_HOSTNAME = 3,
	FEATURE_RELEASE = 4,
	FEATURE_VERSION = 5,
	FEATURE_ARCH = 6,
	FEATURE_NRCPUS = 7,
	FEATURE_CPU_NAME = 8,
	FEATURE_CPUID = 9,
	FEATURE_COMMAND = 11,
	FEATURE_EVENT_DESC = 12,
	FEATURE_BRANCH_STACK = 15,
	FEATURE_AUXTRACE = 18,
	FEATURE_PARTS = 24,
};

#define AUXTRACE_INTEL_PT 1
#define AUXTRACE_COMPRESSED_PT 0x7a747370 // which perf refuses, rather than misread the frames

/** The words of an AUXTRACE_INFO record for Intel PT. */
enum pt_info {
	PT_INFO_PMU_TYPE,
	PT_INFO_TIME_SHIFT,
	PT_INFO_TIME_MULT,
	PT_INFO_TIME_ZERO,
	PT_INFO_HAS_TIME_ZERO,
	PT_INFO_TSC_BIT,
	PT_INFO_NORETCOMP_BIT,
	PT_INFO_HAS_SCHED_SWITCH,
	PT_INFO_SNAPSHOT_MODE,
	PT_INFO_PER_CPU,
	PT_INFO_MTC_BIT,
	PT_INFO_MTC_FREQ_BITS,
	PT_INFO_TSC_CTC_N,
	PT_INFO_TSC_CTC_D,
	PT_INFO_CYC_BIT,
	PT_INFO_MAX_NONTURBO_RATIO,
	PT_INFO_FILTER_LENGTH,
	PT_INFO_WORDS,
};

/** `size` bytes of trace follow, which the header's size does not count. */
struct auxtrace_record {
	struct perf_event_header header;
	uint64_t size, offset, reference;
	uint32_t stream, tid, cpu;
	uint32_t packet_bytes; // in a compressed trace, that its frame holds; otherwise 0
};

/** An MMAP2 record after its header, up to its path. */
struct mmap2_body {
	uint32_t pid, tid;
	uint64_t start, size, file_offset;
	union {
		struct {
			uint32_t major, minor;
			uint64_t inode, generation;
		};
		struct {
			uint8_t build_id_size, padding[3];
			uint8_t build_id[20];
		};
	};
	uint32_t protection, flags;
};

/** As the device's major number: the generation is the hash of a file that has no build ID. */
#define MAJOR_OF_CODE_HASH UINT32_MAX

struct task_body {
	uint32_t pid, parent_pid, tid, parent_tid;
	uint64_t time_ns;
};

/** Our own records are EVENT_UPDATEs, which perf skips if it does not know their subtype. */
#define OWN_SUBTYPE_BASE UINT64_C(0x7074736900000000)

enum own_subtype {
	OWN_HEADER = 1,	     // values: the format's version, the CPU; bytes: the back end's name
	OWN_COMMAND = 2,     // bytes: text
	OWN_SHARE = 3,	     // values: the parent's pid and tid
	OWN_CHANGING = 4,    // values: start and size
	OWN_CODE = 5,	     // values: start; bytes
	OWN_IMAGE = 6,	     // values: the offset of the bytes, and the size of the whole; bytes
	OWN_END = 7,	     // values: an enum end_reason; END_HAS_STATUS | the wait status, or 0
	OWN_EVENTS = 8,	     // values: the stream, and its ticks to a nanosecond; bytes
	OWN_OMISSION = 9,    // values: an enum omission; bytes: text
	OWN_CRASH = 10,	     // values: the signal, with the CRASH_ flags; the fault's address
	OWN_JIT_NAME = 11,   // values: start and size; bytes: text
	OWN_SYSCALLS = 12,   // values: the stream; bytes
	OWN_CONDITIONS = 13, // values: the CPU << 32 | the CONDITION_ flags; the environment << 32
			     // | the folder
};

#define CONDITION_REPEATABLE 1
#define CONDITION_RANDOM_ADDRESSES 2

// In place of the pid.
#define HEADER_HAS_JIT_NAMES 1
#define HEADER_NAMES_SCRIPTS 2
#define END_HAS_STATUS (UINT64_C(1) << 32)
#define CRASH_OF_PROGRAM (UINT64_C(1) << 32)
#define CRASH_HAS_ADDRESS (UINT64_C(1) << 33)

/** `size` bytes follow, then at least one NUL. */
struct own_body {
	uint64_t subtype, event_id;
	uint32_t pid, tid;
	uint64_t time_ns;
	uint64_t values[2];
	uint64_t size;
};
