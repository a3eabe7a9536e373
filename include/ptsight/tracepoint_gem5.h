// Part of tracepoint_transport.h: in gem5, each thread writes its records to a file on the host.
#ifndef PTSIGHT_TRACEPOINT_GEM5_H
#define PTSIGHT_TRACEPOINT_GEM5_H

#define PTSIGHT_FILES_ 65536u // tids that differ by this share a name
#define PTSIGHT_FILE_NAME_BYTES_ 32u

PTSIGHT_INLINE_ uint32_t ptsight_thread_word_(uint64_t offset)
{
	uint32_t word;
	__asm__ volatile("movl %%fs:(%1), %0" : "=r"(word) : "r"(offset));
	return word;
}

PTSIGHT_INLINE_ void ptsight_write_file_(struct ptsight_file_ *file,
					 const struct ptsight_record *record)
{
	const uint64_t size = PTSIGHT_RECORD_BYTES_(record->size);
	uint64_t offset = size;
	// One instruction, so that no signal comes between the reading and the adding.
	__asm__ volatile("xaddq %0, %1" : "+r"(offset), "+m"(file->offset) : : "cc");
	__asm__ volatile(".byte 0x0f, 0x04, 0x4f, 0x00" // m5_write_file
			 :
			 : "D"(record), "S"(size), "d"(offset), "c"(file->name)
			 : "rax", "memory");
}

PTSIGHT_INLINE_ void ptsight_swap_signal_mask_(uint64_t *mask)
{
	long number = __NR_rt_sigprocmask;
	__asm__ volatile("mov $8, %%r10d; syscall"
			 : "+a"(number)
			 : "D"(2L), "S"(mask), "d"(mask) // SIG_SETMASK
			 : "rcx", "r10", "r11", "memory");
}

/**
 * gem5's log gives only the address of a file's name. So each thread has its name at another, even
 * after a fork, and the file starts with that. This write empties the file, and must be the first.
 */
static __attribute__((noinline, unused)) PTSIGHT_BARE_ void
ptsight_open_file_(struct ptsight_file_ *file, uint32_t owner)
{
	uint64_t mask = ~(uint64_t)0;
	ptsight_swap_signal_mask_(&mask);
	if (!file->name || file->owner != owner) {
		const uint32_t tid = (uint32_t)ptsight_call_(__NR_gettid, 0, 0, 0);
		char *name = ptsight_module_1.file_names +
			     (uint64_t)(tid % PTSIGHT_FILES_) * PTSIGHT_FILE_NAME_BYTES_;
		char *at = name + sizeof(PTSIGHT_GEM5_FILE_PREFIX) - 1;
		ptsight_copy_(name, PTSIGHT_GEM5_FILE_PREFIX, sizeof(PTSIGHT_GEM5_FILE_PREFIX));
		for (int shift = 44; shift >= 0; shift -= 4)
			*at++ = "0123456789abcdef"[(uintptr_t)name >> shift & 15];
		ptsight_copy_(at, ".bin", sizeof(".bin"));
		file->owner = owner;
		file->stamp = (uint64_t)ptsight_call_(__NR_getpid, 0, 0, 0) << 32 | owner;
		file->offset = 0;
		file->name = name;

		struct ptsight_record head[2];
		const struct ptsight_piece address = { &name, sizeof(name) };
		ptsight_fill_(head, PTSIGHT_ID_FILE, file->stamp, &address, 1);
#ifdef __GLIBC__
		head->cpu = PTSIGHT_FILE_TELLS_OF_FORKS;
#endif
		ptsight_write_file_(file, head);
	}
	ptsight_swap_signal_mask_(&mask);
}

/** Without a kernel, gem5 wipes no page at a fork; but the C library's copy of the tid changes. */
PTSIGHT_INLINE_ struct ptsight_file_ *ptsight_own_file_(void)
{
	struct ptsight_file_ *file = &ptsight_thread_1.file;
	const uint32_t owner = ptsight_thread_word_(ptsight_module_1.tid_offset);
	if (__builtin_expect(!file->name || file->owner != owner, 0))
		ptsight_open_file_(file, owner);
	return file;
}

static __attribute__((unused)) PTSIGHT_BARE_ void ptsight_announce_(void)
{
	ptsight_own_file_();
}

// What pthread_atfork() calls in glibc. These are weak, so that no program needs another library.
extern int ptsight_at_fork_(void (*)(void), void (*)(void), void (*)(void),
			    void *) __asm__("__register_atfork") __attribute__((weak));
extern char ptsight_handle_ __asm__("__dso_handle") PTSIGHT_SHARED_;

/** Where the tid is not found, the low half of the thread pointer stands in for it. */
static inline int ptsight_prepare_gem5_(void)
{
#ifdef __GLIBC__
	const uint32_t offset = PTSIGHT_GLIBC_TID_OFFSET;
#else
	const uint32_t offset = 0x30; // musl's
#endif
	const long address = ptsight_map_((uint64_t)PTSIGHT_FILES_ * PTSIGHT_FILE_NAME_BYTES_);
	if (address < 0)
		return 0;
	ptsight_module_1.file_names = (char *)address;
	if (ptsight_thread_word_(offset) == ptsight_call_(__NR_gettid, 0, 0, 0))
		ptsight_module_1.tid_offset = offset;
	// A point has no pid, so each process tells its own.
	ptsight_announce_();
	if (ptsight_at_fork_)
		ptsight_at_fork_(0, 0, ptsight_announce_, &ptsight_handle_);
	return 1;
}

#endif
