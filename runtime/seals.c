// Making seals and breaking them.
#include "seals.h"

#include <linux/mman.h>

#include "changing.h"
#include "kernel_writes.h"
#include "native.h"
#include "note.h"
#include "regions.h"
#include "shmem.h"

// A seal and its breaking cost about as much as the checks of some thousands of units.
#define FIRST_COUNTDOWN 2048
#define MAX_DOUBLINGS 10
#define MAX_SEALS 8192 // each may split a mapping, of which a process can have only so many
#define TAG_SHIFT 48
#define MAX_BREAKS 4000 // so that a tag keeps off the bit of CALL_ENTRY()

struct sealed_code {
	struct sealed_code *next;
	uint8_t *start, *end;
};

static struct table pages;
static struct pool pool;
static struct sealed_code *free_code;
static struct page *protected_pages;
static unsigned protected_count;
static uint64_t break_count;
static _Atomic bool is_forbidden;
static _Atomic uint64_t lowest = UINT64_MAX, highest; // around all pages that were ever protected
static struct span wiped = { UINT64_MAX, 0 }; // around all that MADV_WIPEONFORK was asked for

static void restart_countdown(struct page *page)
{
	page->countdown = FIRST_COUNTDOWN << MIN(page->breaks, MAX_DOUBLINGS);
}

static struct span span_of(const struct page *page)
{
	return (struct span){ page->vaddr, page->vaddr + PAGE_BYTES };
}

static bool kernel_may_write(struct span span)
{
	for (const struct thread *thread = thread_first(); thread; thread = thread->next) {
		const struct call *call = thread->in_use ? thread->call : NULL;
		if (call && call_may_write(call, span))
			return true;
	}
	return false;
}

/** Other memory can change through another mapping. Only this kind takes that advice. */
static bool is_private_and_anonymous(const struct page *page)
{
	return !spans_overlap(wiped, span_of(page)) &&
	       sys(madvise, page->vaddr, PAGE_BYTES, MADV_WIPEONFORK) == 0 &&
	       sys(madvise, page->vaddr, PAGE_BYTES, MADV_KEEPONFORK) == 0;
}

static bool set_writable(const struct page *page, bool writable)
{
	const struct region *region = region_at(page->vaddr);
	return region &&
	       (!region->writable || sys(mprotect, page->vaddr, PAGE_BYTES,
					 PROT_READ | PROT_EXEC | (writable ? PROT_WRITE : 0)) == 0);
}

static void protect(struct page *page)
{
	// A thread that begins a call sees these, or else its call is seen here.
	lowest = MIN(lowest, page->vaddr);
	highest = MAX(highest, page->vaddr + PAGE_BYTES);
	if (protected_count == MAX_SEALS || kernel_may_write(span_of(page)))
		return;
	if (is_forbidden || boot_parameters.is_debugged || shmem_has_intruder() ||
	    page->breaks >= MAX_BREAKS || !is_private_and_anonymous(page) ||
	    !set_writable(page, false)) {
		page->state = PAGE_REFUSED;
		changing_drop(page->vaddr, page->vaddr + PAGE_BYTES); // for units that do not count
		return;
	}
	changing_publish(page->vaddr, page->vaddr + PAGE_BYTES);
	page->state = PAGE_PROTECTED;
	page->epoch = cache_epoch;
	page->next = protected_pages;
	protected_pages = page;
	protected_count++;
}

/** A thread outside the cache, as the calling one is, logs the time as it enters. */
static bool all_threads_know(uint32_t epoch)
{
	for (const struct thread *thread = thread_first(); thread; thread = thread->next)
		if (thread->in_cache && (int32_t)(thread->epoch - epoch) < 0)
			return false;
	return true;
}

struct page *seals_visit(uint64_t pc)
{
	uint64_t vaddr = ALIGN_DOWN(pc, PAGE_BYTES);
	struct page *page = table_find(&pages, vaddr);
	if (!page) {
		page = pool_allocate(&pool, sizeof(*page));
		page->vaddr = vaddr;
		restart_countdown(page);
		table_add(&pages, vaddr, page);
	}
	if (page->countdown >= 0)
		return page;
	if (page->state == PAGE_OPEN)
		protect(page);
	if (page->state == PAGE_PROTECTED && all_threads_know(page->epoch)) {
		page->state = PAGE_SEALED;
		changing_drop(vaddr, vaddr + PAGE_BYTES);
	}
	restart_countdown(page);
	return page;
}

const uint8_t *seals_translate(uint64_t pc)
{
	struct page *page = table_find(&pages, ALIGN_DOWN(pc, PAGE_BYTES));
	if (!page || page->state != PAGE_SEALED)
		return NULL;
	// An instruction that starts after this may go on in the next page.
	struct span span = { page->vaddr, page->vaddr + PAGE_BYTES - (X86_MAX_LENGTH - 1) };
	uint64_t tag = (uint64_t)(page->breaks + 1) << TAG_SHIFT;
	const uint8_t *known = cache_find(pc ^ tag);
	if (known || pc >= span.end)
		return known;

	struct sealed_code *code = free_code ? free_code : pool_allocate(&pool, sizeof(*code));
	free_code = code->next;
	struct translation t;
	translation_begin(&t, pc);
	t.sealed = span;
	t.tag = tag;
	code->start = t.code;
	translate_superblock(&t, span);
	translation_end(&t);
	code->end = t.code;
	code->next = page->code;
	page->code = code;
	return code->start;
}

/** Other threads may be running it, or be yet to return to it. One byte changes atomically. */
static void kill_code(const struct sealed_code *code)
{
	struct x86_insn insn;
	for (uint8_t *at = code->start;
	     at < code->end && x86_decode(at, (size_t)(code->end - at), &insn) == X86_DECODED;
	     at += insn.length)
		*(volatile uint8_t *)at = DEAD_CODE;
}

static void forget_code(struct page *page, bool kills)
{
	for (struct sealed_code *code; (code = page->code); free_code = code) {
		if (kills)
			kill_code(code);
		page->code = code->next;
		code->next = free_code;
	}
}

void seals_forget_code(void)
{
	for (struct page *page = protected_pages; page; page = page->next)
		forget_code(page, false);
}

/** Among other seals, one page would need a mapping of its own, and the process has too many. */
static void open_region(const struct page *page)
{
	const struct region *region = region_at(page->vaddr);
	if (!region)
		return;
	native_leave_soon(TOO_MANY_MAPPINGS);
	sys(mprotect, region->start, region->end - region->start,
	    PROT_READ | PROT_WRITE | PROT_EXEC);
}

/** Breaks those that @call may write to, or without one, those in @span. */
static void break_some(struct span span, const struct call *call)
{
	for (struct page **list = &protected_pages, *page; (page = *list);) {
		if (call ? !call_may_write(call, span_of(page))
			 : !spans_overlap(span, span_of(page))) {
			list = &page->next;
			continue;
		}
		*list = page->next;
		protected_count--;
		break_count++;
		changing_drop(page->vaddr, page->vaddr + PAGE_BYTES);
		forget_code(page, true);
		if (!set_writable(page, true))
			open_region(page);
		page->state = PAGE_OPEN;
		page->breaks++;
		restart_countdown(page);
	}
}

void seals_break(struct span span)
{
	if (spans_overlap(span, (struct span){ lowest, highest }))
		break_some(span, NULL);
}

void seals_forbid(void)
{
	is_forbidden = true;
	seals_break((struct span){ 0, UINT64_MAX });
}

void seals_begin_call(struct call *call)
{
	call->thread->call = call;
	enum hidden_writer writer = call_hidden_writer(call);
	if (writer == WRITER_OF_OTHERS) {
		shmem_note_intruder();
		memory_may_be_patched = true;
	}
	struct span hull = { lowest, highest };
	bool forbids =
		!is_forbidden && (writer != WRITER_NONE || (hull.end && shmem_has_intruder()));
	bool wipes = call->number == __NR_madvise && call->arguments[2] == MADV_WIPEONFORK;
	if (likely(!forbids && !wipes && !(hull.end && call_may_write(call, hull))))
		return;
	process_lock();
	if (wipes)
		wiped = (struct span){ MIN(wiped.start, call->arguments[0]),
				       MAX(wiped.end, call->arguments[0] + call->arguments[1]) };
	if (forbids)
		seals_forbid();
	break_some(hull, call);
	process_unlock();
}

bool seals_explain_fault(struct thread *thread, uint64_t address)
{
	if (address < lowest || address >= highest)
		return false;
	// Another thread may have broken the seal first. A fault of the program's own comes again.
	process_lock();
	seals_break((struct span){ address, address + 1 });
	bool is_news = thread->known_breaks != break_count;
	thread->known_breaks = break_count;
	process_unlock();
	return is_news;
}
