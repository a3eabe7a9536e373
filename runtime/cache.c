// The code cache. Each zone is its code followed by its exit stubs; its marks lie elsewhere.
#include "cache.h"

#include "changing.h"
#include "log.h"
#include "switch.h"
#include "table.h"

#define ZONE_REACH (1ul << 30)
#define STUB_INDEX_BITS 24
#define LOOKUP_ENTRIES 65536
#define LOOKUP_BYTES (LOOKUP_ENTRIES * sizeof(*cache_lookup))
#define LOOKUP_HINT 0x7fe00000	     // the top of the low 2 GiB, out of the way of a growing heap
#define SMALL_PAGE_BYTES (1ul << 20) // a short run should not pay for clearing huge pages
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

#define ARITHMETIC_FLAGS 0xd5u // those that LAHF copies

_Atomic uint32_t cache_epoch;
uint32_t cache_generation;
const void **cache_lookup;

static struct zone zones[MAX_ZONES];
static unsigned zone_count;
static size_t zone_size, code_capacity, stub_capacity, mark_capacity;
static struct table entries, checked_entries;
static _Atomic bool closed;

static void prefer_huge_pages(void *start, size_t size)
{
	if (size > SMALL_PAGE_BYTES)
		sys(madvise, (uint8_t *)start + SMALL_PAGE_BYTES, size - SMALL_PAGE_BYTES,
		    MADV_HUGEPAGE);
}

static void add_zone(uint64_t hint)
{
	struct zone *zone = &zones[zone_count];
	zone->code = zone->start = system_map(hint, zone_size, ALL_ACCESS, 0);
	control.zones[zone_count++] =
		(struct span){ (uint64_t)zone->start, (uint64_t)zone->start + zone_size };
	zone->stubs = (struct exit_stub *)(zone->start + code_capacity);
	zone->marks = system_allocate(mark_capacity * sizeof(struct mark));
	prefer_huge_pages(zone->start, code_capacity);
	prefer_huge_pages(zone->stubs, zone_size - code_capacity);
	prefer_huge_pages(zone->marks, mark_capacity * sizeof(struct mark));
}

static bool zone_is_near(const struct zone *zone, uint64_t vaddr)
{
	return vaddr - ((uint64_t)zone->start - ZONE_REACH) < 2 * ZONE_REACH;
}

static void clear_lookup(void)
{
	for (size_t i = 0; i < LOOKUP_ENTRIES; i++)
		cache_lookup[i] = (const void *)cache_miss;
}

void cache_init(uint64_t program_vaddr, size_t zone_bytes)
{
	zone_size = zone_bytes;
	code_capacity = ALIGN_DOWN(zone_size / 4 * 3, PAGE_BYTES);
	stub_capacity = (zone_size - code_capacity) / sizeof(struct exit_stub);
	mark_capacity = code_capacity / 16;

	// The first zone lands among the libraries. A program in the low 2 GiB needs none of its
	// own, since absolute addresses reach its data.
	add_zone(0);
	if (program_vaddr > 2 * ZONE_REACH && !zone_is_near(zones, program_vaddr))
		add_zone(ALIGN_DOWN(program_vaddr - ZONE_REACH / 4 - zone_size, PAGE_BYTES));

	cache_lookup = system_map(LOOKUP_HINT, LOOKUP_BYTES, PROT_READ | PROT_WRITE,
				  MAP_32BIT | MAP_POPULATE);
	clear_lookup();
	cache_epoch = 1;
}

static bool zone_has_room(const struct zone *zone)
{
	return (size_t)(zone->code - zone->start) + MAX_TRANSLATION_BYTES <= code_capacity &&
	       zone->stub_count + MAX_TRANSLATION_STUBS <= stub_capacity &&
	       zone->mark_count + MAX_TRANSLATION_MARKS <= mark_capacity;
}

struct zone *cache_zone_for(uint64_t pc)
{
	struct zone *zone = zone_count > 1 && zone_is_near(&zones[1], pc) ? &zones[1] : zones;
	if (!zone_has_room(zone)) {
		cache_stop_threads();
		cache_resume_threads(true);
	}
	return zone;
}

static struct zone *zone_holding(uint64_t address)
{
	for (struct zone *zone = zones; zone < zones + zone_count; zone++)
		if (address - (uint64_t)zone->start < zone_size)
			return zone;
	return NULL;
}

uint8_t *cache_find(uint64_t pc)
{
	return table_find(&entries, pc);
}

void cache_add(uint64_t pc, uint8_t *code)
{
	table_add(&entries, pc, code);
}

bool cache_has_checked_entry(uint64_t pc)
{
	return table_find(&checked_entries, pc) != NULL;
}

void cache_add_checked_entry(uint64_t pc, uint8_t *code)
{
	table_add(&checked_entries, pc, code);
	atomic_signal_fence(memory_order_release);
	cache_lookup[(uint16_t)pc] = code;
}

struct exit_stub *cache_new_stub(struct zone *zone, enum exit_kind kind, uint64_t pc,
				 uint32_t detail)
{
	uint32_t exit = (uint32_t)(zone - zones) << STUB_INDEX_BITS | zone->stub_count;
	struct exit_stub *stub = &zone->stubs[zone->stub_count++];
	*stub = (struct exit_stub){ .detail = detail, .pc = (int64_t)pc, .kind = kind };
	uint8_t *code = stub->code;
	emit_store_gs_u32(&code, THREAD_EXIT, exit);
	emit_jump_gs(&code, THREAD_LEAVE);
	return stub;
}

const struct exit_stub *cache_stub(uint32_t exit)
{
	return &zones[exit >> STUB_INDEX_BITS].stubs[exit & ((1u << STUB_INDEX_BITS) - 1)];
}

uint8_t *cache_stub_branch(const struct exit_stub *stub)
{
	return zone_holding((uint64_t)stub)->start + stub->detail;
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
		sys(mprotect, zones[i].start, zone_size, protection);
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
		for (struct zone *zone = zones; zone < zones + zone_count; zone++) {
			zone->code = zone->start;
			zone->stub_count = zone->mark_count = 0;
		}
		table_clear(&entries);
		table_clear(&checked_entries);
		clear_lookup();
		changing_forget_units();
		cache_generation++;
	}
	cache_epoch++;
	closed = false;
}

bool cache_is_open(void)
{
	return !closed;
}

static bool ranges_overlap(uint64_t start, uint64_t size, const void *other, uint64_t other_size)
{
	return start - (uint64_t)other < other_size || (uint64_t)other - start < size;
}

bool cache_overlaps(uint64_t start, uint64_t size)
{
	for (unsigned i = 0; i < zone_count; i++)
		if (ranges_overlap(start, size, zones[i].start, zone_size))
			return true;
	return ranges_overlap(start, size, cache_lookup, LOOKUP_BYTES);
}

/** Returns the mark in force at @address, with its offset made relative to that address. */
static struct mark mark_at(uint64_t address)
{
	const struct zone *zone = zone_holding(address);
	uint32_t offset = (uint32_t)(address - (uint64_t)zone->start);
	if (offset >= code_capacity) {
		size_t index = (offset - code_capacity) / sizeof(struct exit_stub);
		return (struct mark){ .code = CODE_ADDED, .pc = (uint64_t)zone->stubs[index].pc };
	}

	// Marks that another thread adds meanwhile are all beyond this address.
	uint32_t low = 0, high = zone->mark_count;
	while (high - low > 1) {
		uint32_t middle = low + (high - low) / 2;
		if (zone->marks[middle].offset <= offset)
			low = middle;
		else
			high = middle;
	}
	struct mark mark = zone->marks[low];
	mark.offset = offset - mark.offset;
	return mark;
}

static uint64_t pc_at(struct mark mark, const struct sigcontext *context)
{
	if (mark.state & MARK_PC_IN_RAX)
		return context->rax;
	return sign_extend(mark.pc, 48) + (mark.state & MARK_LINEAR ? mark.offset : 0);
}

static uint8_t *cursor_at(const struct thread *thread, struct mark mark,
			  const struct sigcontext *context)
{
	uint64_t live[X86_REGISTERS];
	registers_from_context(live, context);
	uint8_t *cursor = mark.state & MARK_BORROWED ? thread->log : (uint8_t *)live[LOG_REGISTER];
	return cursor - (mark.state & MARK_BRANCH && mark.offset >= LOG_BIT_CODE_BYTES);
}

/** Tells whether the entry before @cursor looks like that of a return to @pc. */
static bool follows_return(const struct thread *thread, const uint8_t *cursor, uint64_t pc)
{
	return cursor - thread->chunk >= LOG_SHORT_ENTRY_BYTES &&
	       load_u64(cursor - LOG_SHORT_ENTRY_BYTES) == (pc << 8 | LOG_RETURN);
}

bool cache_locate(const struct thread *thread, const struct sigcontext *context,
		  struct cache_place *place)
{
	const struct zone *zone = zone_holding(context->rip);
	if (!zone)
		return false;
	struct mark mark = mark_at(context->rip);
	*place = (struct cache_place){ pc_at(mark, context), cursor_at(thread, mark, context),
				       mark.code };
	// An interrupt comes after the instruction that took the time, which may be a copy still.
	if (mark.state & MARK_PC_IN_RAX || mark.code == CODE_LOOKUP)
		place->code = follows_return(thread, place->cursor, place->pc) ? CODE_RETURN_LOOKUP
									       : CODE_LOOKUP;
	else if (!mark.offset && context->rip > (uint64_t)zone->start &&
		 mark_at(context->rip - 1).code == CODE_OWN)
		place->code = CODE_OWN;
	return !(mark.state & MARK_NOT_TAKEN); // the log is not final there
}

unsigned cache_recover(struct thread *thread, const struct sigcontext *context)
{
	struct mark mark = mark_at(context->rip);
	unsigned spilled = mark.state & 0xff;
	uint64_t live[X86_REGISTERS];
	registers_from_context(live, context);

	thread->log = cursor_at(thread, mark, context);
	if (!(mark.state & MARK_BORROWED))
		spilled |= MARK_SPILLED(LOG_REGISTER);
	for (unsigned reg = 0; reg < X86_REGISTERS; reg++)
		if (!(spilled & MARK_SPILLED(reg)))
			thread->regs[reg] = live[reg];

	thread->pc = pc_at(mark, context);
	thread->flags = context->eflags;
	if (mark.state & MARK_FLAGS_IN_AX)
		thread->flags = (thread->flags & ~(uint64_t)(ARITHMETIC_FLAGS | OVERFLOW_FLAG)) |
				(live[RAX] >> 8 & ARITHMETIC_FLAGS) |
				(live[RAX] & 1) * OVERFLOW_FLAG;

	if (mark.state & MARK_SP_IN_LOG)
		thread->regs[RSP] = load_u64(thread->log + offsetof(struct log_entry, sp));
	if (mark.state & MARK_NOT_TAKEN)
		thread->log[-1] = LOG_NOT_TAKEN;
	if (mark.state & MARK_PAST_WAYPOINT) {
		thread->passed_waypoint = true;
		thread->passed_sp = thread->regs[RSP];
	}
	log_wipe_unfinished(thread);
	return mark.state;
}
