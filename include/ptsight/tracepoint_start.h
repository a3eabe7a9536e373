// Part of tracepoint_transport.h: finding a recorder as a module starts, and patching its sites.
#ifndef PTSIGHT_TRACEPOINT_START_H
#define PTSIGHT_TRACEPOINT_START_H

static inline void ptsight_send_(uint32_t id, const void *bytes, uint64_t size)
{
	const struct ptsight_piece piece = { bytes, size };
	const uint64_t words[] = { (uintptr_t)&piece, 1 };
	ptsight_take_1(id, words, PTSIGHT_PIECES_);
}

static inline int ptsight_cpu_says_(uint32_t leaf, unsigned first, const char *text)
{
	uint32_t words[4];
	__asm__("cpuid"
		: "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3])
		: "a"(leaf), "c"(0));
	return !__builtin_memcmp(words + first, text, __builtin_strlen(text));
}

/** Returns the id that a recorder has left in the limit, or -1. */
static inline long ptsight_id_in_limit_(void)
{
	const long locks = 10; // RLIMIT_LOCKS
	uint64_t limits[2] = { 0, 0 };
	ptsight_call_(__NR_getrlimit, locks, (long)limits, 0);
	return limits[0] >> 32 == PTSIGHT_LIMIT_MARK >> 32 ? (long)(uint32_t)limits[0] : -1;
}

static inline void ptsight_tell_unreached_(uint32_t id)
{
	const long datagrams = 2 | 04000 | 02000000; // SOCK_DGRAM, SOCK_NONBLOCK and SOCK_CLOEXEC
	const struct ptsight_mailbox mailbox = ptsight_mailbox_of(id);
	const long fd = ptsight_call_(__NR_socket, mailbox.family, datagrams, 0);
	const uint32_t pid = (uint32_t)ptsight_call_(__NR_getpid, 0, 0, 0);
	if (fd < 0)
		return;
	if (ptsight_call_(__NR_connect, fd, (long)&mailbox, sizeof(mailbox)) == 0)
		ptsight_call_(__NR_write, fd, (long)&pid, sizeof(pid));
	ptsight_call_(__NR_close, fd, 0, 0);
}

/** A program with raised privileges must not write to memory that its caller has chosen. */
static inline int ptsight_attach_(long id)
{
	const unsigned long is_secure = 23; // AT_SECURE
	long address = ptsight_getauxval_(is_secure) ? -1 : ptsight_call_(__NR_shmat, id, 0, 0);
	ptsight_module_1.segment = (struct ptsight_segment *)address;
	if (address > 0 && ptsight_module_1.segment->magic == PTSIGHT_SEGMENT_MAGIC)
		return 1;
	ptsight_tell_unreached_((uint32_t)id);
	return 0;
}

static inline enum ptsight_transport_ ptsight_find_transport_(void)
{
	const char *choice = ptsight_getenv_(PTSIGHT_VARIABLE);
	if (choice ? !__builtin_strcmp(choice, "gem5")
		   : ptsight_cpu_says_(0x80000002, 0, "Fake gem5"))
		return PTSIGHT_GEM5_;
	if (choice ? !__builtin_strcmp(choice, "qemu")
		   : ptsight_cpu_says_(0x40000000, 1, "TCGTCGTCGTCG"))
		return PTSIGHT_QEMU_;
	long id = choice ? -1 : ptsight_id_in_limit_();
	if (id == PTSIGHT_LIMIT_QEMU)
		return PTSIGHT_QEMU_;
	for (const char *at = choice ? choice : ""; *at >= '0' && *at <= '9' && id < INT32_MAX;
	     at++)
		id = 10 * (id < 0 ? 0 : id) + *at - '0';
	return id >= 0 && ptsight_attach_(id) ? PTSIGHT_RINGS_ : PTSIGHT_NOWHERE_;
}

static inline int ptsight_map_pid_(void)
{
	const long wipe_on_fork = 18, address = ptsight_map_(PTSIGHT_PAGE_);
	ptsight_module_1.pid = (uint32_t *)address;
	if (address > 0)
		ptsight_call_(__NR_madvise, address, PTSIGHT_PAGE_, wipe_on_fork);
	return address > 0;
}

static inline void ptsight_put_offset_(uint8_t *at, const char *from, uintptr_t to)
{
	const uint32_t offset = (uint32_t)(to - (uintptr_t)from);
	__builtin_memcpy(at, &offset, sizeof(offset));
}

static inline long ptsight_patch_(const struct ptsight_site *site, uint64_t size)
{
	const char *code = (const char *)site + site->code, *text = ptsight_site_text(site);
	uint8_t jump[] = { 0xe9, 0, 0, 0, 0 };
	if (site->target) {
		ptsight_put_offset_(jump + 1, code + sizeof(jump),
				    (uintptr_t)site + (uintptr_t)(long)site->target);
		return ptsight_poke_1(code, jump, sizeof(jump));
	}
	const uint32_t id = ptsight_id_of(text, size);
	const int is_event = !__builtin_strncmp(text, "event", 5);
	uint8_t words = 0;
	for (const char *at = __builtin_strrchr(text, '\t'); *at; at++)
		words = (uint8_t)(words + (*at == ':'));

	// mov $id, %edi; and then either mov %fs:tid, %r9d; m5_sum
	uint8_t sum[PTSIGHT_SITE_BYTES] = { 0xbf, 0, 0, 0, 0, 0x64, 0x44, 0x8b, 0x0c,
					    0x25, 0, 0, 0, 0, 0x0f, 0x04, 0x23, 0 };
	__builtin_memcpy(sum + 10, &ptsight_module_1.tid_offset, sizeof(uint32_t));
	// or lea 6(%rip), %r9; jmp ptsight_enter_1
	uint8_t call[PTSIGHT_SITE_BYTES] = { 0xbf, 0, 0, 0, 0, 0x4c, 0x8d, 0x0d, 6, 0, 0, 0, 0xe9 };
	ptsight_put_offset_(call + 13, code + 17, (uintptr_t)ptsight_enter_1);
	call[17] = is_event ? PTSIGHT_PIECES_ : words;
	uint8_t *bytes = ptsight_module_1.transport == PTSIGHT_GEM5_ && !is_event ? sum : call;
	__builtin_memcpy(bytes + 1, &id, sizeof(id));
	if (ptsight_module_1.transport != PTSIGHT_GEM5_)
		ptsight_send_(PTSIGHT_ID_DEFINITION, text, size);
	return ptsight_poke_1(code, bytes, PTSIGHT_SITE_BYTES);
}

static inline const char *ptsight_next_site_(const char *at)
{
	at += sizeof(struct ptsight_site);
	return at + (__builtin_strlen(at) + 4) / 4 * 4;
}

/** The pause lets the coarse clock of a hardware trace pass the time of the last line. */
static inline void ptsight_send_code_(void)
{
	uintptr_t line = 0, sent = 0;
	for (const char *at = __start_ptsight_sites; at < __stop_ptsight_sites;
	     at = ptsight_next_site_(at)) {
		const uintptr_t code =
			(uintptr_t)(at + ((const struct ptsight_site *)(const void *)at)->code);
		for (line = code - code % PTSIGHT_LINE_BYTES; line < code + PTSIGHT_SITE_BYTES;
		     line += PTSIGHT_LINE_BYTES) {
			const struct ptsight_piece pieces[] = {
				{ &line, sizeof(line) }, { (const void *)line, PTSIGHT_LINE_BYTES }
			};
			const uint64_t words[] = { (uintptr_t)pieces, 2 };
			if (line != sent)
				ptsight_take_1(PTSIGHT_ID_CODE, words, PTSIGHT_PIECES_);
			sent = line;
		}
	}
	ptsight_wait_(ptsight_module_1.segment);
}

/** Runs before the module's other constructors, and so before any of its sites. */
__attribute__((constructor(101))) void ptsight_start_1(void)
{
	struct ptsight_module_ *module = &ptsight_module_1;
	const char *at = __start_ptsight_sites;
	if (module->has_started++ || at == __stop_ptsight_sites)
		return;
	module->transport = ptsight_find_transport_();
	if (module->transport == PTSIGHT_NOWHERE_)
		return;
	int is_whole =
		module->transport == PTSIGHT_GEM5_ ? ptsight_prepare_gem5_() : ptsight_map_pid_();
	if (module->transport == PTSIGHT_QEMU_)
		ptsight_greet_qemu();
	while (is_whole && at < __stop_ptsight_sites) {
		const struct ptsight_site *site = (const struct ptsight_site *)(const void *)at;
		is_whole = ptsight_patch_(site, __builtin_strlen(ptsight_site_text(site))) == 0;
		at = ptsight_next_site_(at);
	}
	if (module->transport == PTSIGHT_RINGS_ && module->segment->wants_code &&
	    at != __start_ptsight_sites)
		ptsight_send_code_();
	if (!is_whole && module->transport == PTSIGHT_RINGS_)
		__sync_fetch_and_add(&module->segment->unpatched, 1);
}

#endif
