// The code cache. Each zone is its code followed by its exit stubs; its marks lie elsewhere.
#include "cache.h"

#include "changing.h"
#include "lookup.h"
#include "seals.h"
#include "switch.h"

#define ZONE_REACH (1ul << 30)
#define STUB_INDEX_BITS 22
#define SMALL_PAGE_BYTES (1ul << 20) // a short run should not pay for clearing huge pages
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

_Atomic uint32_t cache_epoch;
uint32_t cache_generation;

static struct zone zones[MAX_ZONES];
static unsigned zone_count, own_zone_count; // extracts follow the process's own
static struct zone *only_zone;		    // while one is being made
static struct table entries, inherited_entries;
static _Atomic bool closed;

static void prefer_huge_pages(void *start, size_t size)
{
	if (size > SMALL_PAGE_BYTES)
		sys(madvise, (uint8_t *)start + SMALL_PAGE_BYTES, size - SMALL_PAGE_BYTES,
		    MADV_HUGEPAGE);
}

static void add_zone(uint64_t hint, size_t size)
{
	size_t code_bytes = ALIGN_DOWN(size / 4 * 3, PAGE_BYTES);
	uint8_t *start = system_map(hint, size, ALL_ACCESS, 0);
	struct zone *zone = &zones[zone_count];
	*zone = (struct zone){ start,
			       size,
			       zone_count,
			       .code = start,
			       .stubs = (struct exit_stub *)(start + code_bytes),
			       .stub_capacity =
				       (uint32_t)((size - code_bytes) / sizeof(struct exit_stub)),
			       .mark_capacity = (uint32_t)(code_bytes / CODE_BYTES_PER_MARK) };
	control.zones[zone_count++] = (struct span){ (uint64_t)start, (uint64_t)start + size };
	zone->marks = system_allocate(zone->mark_capacity * sizeof(struct mark));
	prefer_huge_pages(start, code_bytes);
	prefer_huge_pages(zone->stubs, size - code_bytes);
	prefer_huge_pages(zone->marks, zone->mark_capacity * sizeof(struct mark));
}

static bool zone_is_near(const struct zone *zone, uint64_t vaddr)
{
	return vaddr - ((uint64_t)zone->start - ZONE_REACH) < 2 * ZONE_REACH;
}

void cache_init(uint64_t program_vaddr, size_t zone_bytes)
{
	// The first zone lands among the libraries. A program in the low 2 GiB needs none of its
	// own, since absolute addresses reach its data.
	add_zone(0, zone_bytes);
	if (program_vaddr > 2 * ZONE_REACH && !zone_is_near(zones, program_vaddr))
		add_zone(ALIGN_DOWN(program_vaddr - ZONE_REACH / 4 - zone_bytes, PAGE_BYTES),
			 zone_bytes);

	own_zone_count = zone_count;
	lookup_init();
	cache_epoch = 1;
}

bool cache_has_room(const struct zone *zone)
{
	return (!only_zone ||
		zone->entries.count + MAX_TRANSLATION_STUBS < zone->entries.capacity / 2) &&
	       zone->code + MAX_TRANSLATION_BYTES <= (uint8_t *)zone->stubs &&
	       zone->stub_count + MAX_TRANSLATION_STUBS <= zone->stub_capacity &&
	       zone->mark_count + MAX_TRANSLATION_MARKS <= zone->mark_capacity;
}

static struct zone *own_zone_for(uint64_t pc)
{
	return own_zone_count > 1 && zone_is_near(&zones[1], pc) ? &zones[1] : zones;
}

struct zone *cache_zone_for(uint64_t pc)
{
	struct zone *zone = only_zone ? only_zone : own_zone_for(pc);
	if (!cache_has_room(zone)) {
		cache_stop_threads();
		cache_resume_threads(true);
	}
	return zone;
}

bool cache_reaches(uint64_t start, uint64_t size, uint64_t pc)
{
	const struct zone *zone = own_zone_for(pc);
	return MAX(start + size, (uint64_t)zone->start + zone->size) -
		       MIN(start, (uint64_t)zone->start) <
	       INT32_MAX;
}

const struct zone *cache_add_zone(struct zone zone)
{
	control.zones[zone_count] =
		(struct span){ (uint64_t)zone.start, (uint64_t)zone.start + zone.size };
	zones[zone_count] = zone;
	atomic_signal_fence(memory_order_release);
	return &zones[zone_count++];
}

struct zone *cache_restart_with(struct zone zone)
{
	cache_resume_threads(true);
	only_zone = (struct zone *)cache_add_zone(zone);
	return only_zone;
}

struct zone *cache_zone_at(uint64_t address)
{
	for (struct zone *zone = zones; zone < zones + zone_count; zone++)
		if (address - (uint64_t)zone->start < zone->size)
			return zone;
	return NULL;
}

uint8_t *cache_find(uint64_t key)
{
	uint64_t pc = key & ~(CALL_ENTRY(0) | KEY_CHECKED);
	for (const struct zone *zone = zones + own_zone_count; zone < zones + zone_count; zone++) {
		uintptr_t found = pc >= zone->serves.start && pc < zone->serves.end
					  ? (uintptr_t)table_find(&zone->entries, key - zone->bias)
					  : 0;
		if (found)
			return zone->start + found - 1;
	}
	return table_find(&entries, key) ?: table_find(&inherited_entries, key);
}

void cache_inherit(void)
{
	if (inherited_entries.entries)
		return;
	inherited_entries = entries;
	entries = (struct table){ 0 };
}

void cache_add(uint64_t key, uint8_t *code)
{
	if (only_zone)
		table_add(&only_zone->entries, key - only_zone->bias,
			  (void *)(code - only_zone->start + 1));
	else
		table_add(&entries, key, code);
}

struct exit_stub *cache_new_stub(struct zone *zone, enum exit_kind kind, uint64_t pc,
				 uint32_t detail)
{
	uint32_t exit = zone->id << STUB_INDEX_BITS | zone->stub_count;
	struct exit_stub *stub = &zone->stubs[zone->stub_count++];
	*stub = (struct exit_stub){ .detail = detail,
				    .pc = (int64_t)(pc - zone->bias),
				    .kind = kind };
	enum way_out way = kind == EXIT_CALL	 ? WAY_OUT_CALL
			   : kind == EXIT_RETURN ? WAY_OUT_RETURN
			   : kind == EXIT_JUMP	 ? WAY_OUT_JUMP
						 : WAY_OUT_PLAIN;
	uint8_t *code = stub->code;
	emit_store_gs_u32(&code, THREAD_EXIT, exit);
	emit_jump_gs(&code, THREAD_LEAVE + way * sizeof(void *));
	return stub;
}

const struct exit_stub *cache_stub(uint32_t exit)
{
	const struct zone *zone = zones;
	while (zone->id != exit >> STUB_INDEX_BITS)
		zone++;
	return &zone->stubs[exit & ((1u << STUB_INDEX_BITS) - 1)];
}

uint64_t cache_stub_pc(const struct exit_stub *stub)
{
	return cache_zone_at((uint64_t)stub)->bias + (uint64_t)stub->pc;
}

uint8_t *cache_stub_branch(const struct exit_stub *stub)
{
	return cache_zone_at((uint64_t)stub)->start + stub->detail;
}

void cache_link(const struct exit_stub *stub, const uint8_t *code)
{
	// A direct branch from one zone to the other is too rare to deserve a trampoline.
	uint8_t *displacement = cache_stub_branch(stub);
	atomic_signal_fence(memory_order_release);
	if (branch_reaches(displacement, code))
		patch_branch(displacement, code);
}

static void protect_zones(int protection)
{
	for (unsigned i = 0; i < zone_count; i++)
		sys(mprotect, zones[i].start, zones[i].size, protection);
}

static bool others_in_cache(void)
{
	struct thread *self = thread_current();
	for (struct thread *thread = thread_first(); thread; thread = thread->next) {
		if (thread == self || !thread->in_cache)
			continue;
		// Another process that shares this memory can be killed alone.
		if (thread->pid == self->pid || sys(kill, thread->pid, 0) != -ESRCH)
			return true;
	}
	return false;
}

void cache_stop_threads(void)
{
	closed = true;
	if (!others_in_cache())
		return;

	// Each thread faults on its next instruction. Unlike a signal, that disturbs no system
	// call.
	protect_zones(PROT_READ | PROT_WRITE);
	while (others_in_cache())
		sys(sched_yield, 0);
	protect_zones(ALL_ACCESS);
}

void cache_resume_threads(bool flush)
{
	if (flush) {
		while (zone_count > own_zone_count) {
			struct span mapping = zones[--zone_count].mapping;
			control.zones[zone_count] = (struct span){ 0 };
			system_unmap((void *)mapping.start, mapping.end - mapping.start);
		}
		for (struct zone *zone = zones; zone < zones + zone_count; zone++) {
			zone->code = zone->start;
			zone->stub_count = zone->mark_count = 0;
		}
		table_clear(&entries);
		table_clear(&inherited_entries);
		lookup_clear();
		changing_forget_units();
		seals_forget_code();
		cache_generation++;
	}
	cache_epoch++;
	closed = false;
}

bool cache_is_open(void)
{
	return !closed;
}

void cache_give_way(struct span span)
{
	for (unsigned i = own_zone_count; i < zone_count; i++) {
		if (spans_overlap(span, zones[i].mapping)) {
			cache_stop_threads();
			cache_resume_threads(true);
		}
	}
}
