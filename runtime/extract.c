// Making extracts, and mapping those that other processes have made.
#include "extract.h"

#include <linux/fcntl.h>
#include <linux/mman.h>

#include "keys.h"
#include "lookup.h"
#include "native.h"
#include "regions.h"
#include "shmem.h"
#include "syscalls.h"

#define MAX_FILES (MAX_ZONES - 2)
#define MAX_RECIPE_STEPS (1u << 17)
#define FIRST_ZONE_ID 2
#define LOW_ADDRESSES (8ul << 30)
// Making an extract costs as much as its translations, so that much is first wasted this often.
#define WASTE_FACTOR 3
// Extracts lie below all that a young process has mapped, and within reach of the first zones.
#define NEAREST_BYTES (640ul << 20)
#define PLACE_BYTES (16ul << 20)
#define PLACES 32
#define CODE_BYTES_PER_STEP 600
#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)

/** A translation as the dispatcher asked for it. Doing so again in order makes the same code. */
struct recipe_step {
	uint32_t offset; // in the mapping
	uint16_t entry;
	uint16_t file; // among the process's
};

/** The link of a lookup chain. Its code jumps to `next`, so only this needs to be written to. */
struct chain_link {
	const void *next;
	uint32_t offset, code; // from the mapping, and from the zone
};

/** The first page of an extract. Its offsets count from there, and the code follows it. */
struct extract {
	uint64_t key, size;
	uint64_t distance; // down from the mapping; or 0, and the mapping is at `vaddr`
	uint64_t vaddr;
	uint32_t stubs, marks, entries, steps, links;
	uint32_t stub_count, mark_count, entry_capacity, step_count, link_count;
};

struct file {
	struct span span; // empty once it is forgotten
	uint32_t index;	  // among the shared ones
	uint32_t new_steps;
	uint32_t generation; // of the cache that has its extract
	const struct extract *extract;
};

static struct file files[MAX_FILES];
static unsigned file_count;
static struct recipe_step *steps;
static uint32_t step_count;
static bool abstains;

#define PART(extract, name) ((void *)((uint8_t *)(extract) + (extract)->name))

static bool may_share(void)
{
	return boot_parameters.holds_calls && !boot_parameters.has_waypoints &&
	       boot_parameters.shares_code && !boot_parameters.legacy.filters &&
	       !keys_guard_code() && !abstains && !limits_are_set() && thread_is_alone();
}

/** Returns the index of the entry for @key, or SHARED_FILES if there is no room. */
static uint32_t find_shared_file(uint64_t key)
{
	for (uint32_t tries = 0; tries < SHARED_FILES; tries++) {
		uint32_t index = (uint32_t)(hash_u64(key) + tries) % SHARED_FILES;
		uint64_t found = 0;
		if (atomic_compare_exchange_strong(&shmem_file(index)->key, &found, key) ||
		    found == key)
			return index;
	}
	return SHARED_FILES;
}

static struct zone zone_of(struct extract *extract, const struct file *file)
{
	return (struct zone){ .start = (uint8_t *)extract + PAGE_BYTES,
			      .size = extract->marks - PAGE_BYTES,
			      .id = FIRST_ZONE_ID + file->index,
			      .bias = file->span.start,
			      .stubs = PART(extract, stubs),
			      .marks = PART(extract, marks),
			      .stub_count = extract->stub_count,
			      .mark_count = extract->mark_count,
			      .serves = file->span,
			      .entries = { PART(extract, entries), extract->entry_capacity, 1 },
			      .mapping = { (uint64_t)extract, (uint64_t)extract + extract->size } };
}

/** Returns null if that place is taken. A low file's code must be out of reach of its extract. */
static struct extract *map_extract(const struct file *file, uint64_t distance, uint64_t size,
				   long fd)
{
	uint64_t place = distance ? file->span.start - distance : 0;
	long start = sys(mmap, place, size, ALL_ACCESS,
			 MAP_PRIVATE | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
	if (syscall_failed(start))
		return NULL;
	if ((distance ? (uint64_t)start == place : (uint64_t)start > 2 * LOW_ADDRESSES) &&
	    cache_reaches((uint64_t)start, size, file->span.start)) {
		system_note_mapping((uint64_t)start, size);
		return (struct extract *)start;
	}
	sys(munmap, start, size);
	return NULL;
}

static struct extract *open_extract(const struct file *file, uint64_t key)
{
	struct message path = { 0 };
	message_add(&path, "/proc/");
	message_add_number(&path, shmem_recorder_pid(), 10);
	message_add(&path, "/fd/");
	message_add_number(&path, (uint32_t)shmem_file(file->index)->fd, 10);
	long fd = sys(open, path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return NULL;
	struct extract head;
	bool fits = sys(fcntl, fd, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) &&
		    sys(pread64, fd, &head, sizeof(head), 0) == sizeof(head) && head.key == key &&

		    (head.distance ? file->span.start >= LOW_ADDRESSES
				   : head.vaddr == file->span.start);
	struct extract *extract = fits ? map_extract(file, head.distance, head.size, fd) : NULL;
	sys(close, fd);
	return extract;
}

void extract_adopt(struct span span, uint64_t key)
{
	uint32_t index =
		key && file_count < MAX_FILES && may_share() ? find_shared_file(key) : SHARED_FILES;
	for (unsigned i = 0; i < file_count; i++)
		index = files[i].index == index ? SHARED_FILES : index; // one id, one zone
	if (index == SHARED_FILES)
		return;
	struct file *file = &files[file_count++];
	*file = (struct file){ span, index, .generation = cache_generation };
	struct extract *extract = shmem_file(index)->fd ? open_extract(file, key) : NULL;
	if (!extract)
		return;

	file->extract = extract;
	region_at(span.start)->translated = true;
	const struct zone *zone = cache_add_zone(zone_of(extract, file));
	struct chain_link *links = PART(extract, links);
	for (uint32_t i = 0; i < extract->link_count; i++) {
		const void **head = lookup_chain(span.start + links[i].offset);
		links[i].next = *head;
		*head = zone->start + links[i].code;
	}
}

void extract_note_translation(uint64_t pc, enum entry entry)
{
	for (uint16_t i = 0; i < file_count && step_count < MAX_RECIPE_STEPS && !abstains; i++) {
		if (pc < files[i].span.start || pc >= files[i].span.end)
			continue;
		steps = steps ? steps : system_allocate(MAX_RECIPE_STEPS * sizeof(*steps));
		steps[step_count++] = (struct recipe_step){ (uint32_t)(pc - files[i].span.start),
							    (uint16_t)entry, i };
		files[i].new_steps++;
	}
}

void extract_forget(struct span span)
{
	for (unsigned i = 0; i < file_count; i++)
		if (spans_overlap(span, files[i].span))
			files[i].span = (struct span){ 0 };
}

void extract_abstain(void)
{
	abstains = true;
}

/** Returns a head with room for @count steps, and the offsets of its parts. */
static struct extract lay_out(const struct file *file, uint32_t count)
{
	uint64_t code_bytes = ALIGN_UP(
		(uint64_t)count * CODE_BYTES_PER_STEP + 2 * MAX_TRANSLATION_BYTES, PAGE_BYTES);
	struct extract head = { shmem_file(file->index)->key, .vaddr = file->span.start,
				.entry_capacity = 1024 };
	while (head.entry_capacity < 16 * count)
		head.entry_capacity *= 2;
	head.stubs = (uint32_t)(PAGE_BYTES + code_bytes);
	head.marks = head.stubs + (uint32_t)ALIGN_UP(code_bytes / 2, PAGE_BYTES);
	head.entries = head.marks + (uint32_t)code_bytes;
	head.steps = head.entries + head.entry_capacity * (uint32_t)sizeof(struct table_entry);
	head.links = head.steps + count * (uint32_t)sizeof(struct recipe_step);
	head.size = ALIGN_UP(head.links + count * sizeof(struct chain_link), PAGE_BYTES);
	if (file->span.start >= LOW_ADDRESSES)
		head.distance =
			NEAREST_BYTES + head.size + shmem_count_extract() % PLACES * PLACE_BYTES;
	return head;
}

/** Returns an extract that has only its recipe: the old one's steps, and then the new ones. */
static struct extract *begin_extract(const struct file *file)
{
	const struct extract *old = file->generation == cache_generation ? file->extract : NULL;
	uint32_t old_count = old ? old->step_count : 0, count = old_count + file->new_steps;
	_Atomic uint32_t *wasted = &shmem_file(file->index)->wasted;
	if (!file->span.end || !file->new_steps || count > MAX_RECIPE_STEPS ||
	    atomic_fetch_add(wasted, file->new_steps) + file->new_steps < WASTE_FACTOR * count ||
	    atomic_exchange(wasted, 0) < count)
		return NULL;
	struct extract head = lay_out(file, count);
	struct extract *extract = head.size <= MAX_EXTRACT_BYTES
					  ? map_extract(file, head.distance, head.size, -1)
					  : NULL;
	if (!extract)
		return NULL;
	*extract = head;
	struct recipe_step *recipe = PART(extract, steps);
	if (old)
		memcpy(recipe, PART(old, steps), old_count * sizeof(*recipe));
	extract->step_count = old_count;
	for (uint32_t i = 0; i < step_count; i++)
		if (&files[steps[i].file] == file)
			recipe[extract->step_count++] = steps[i];
	return extract;
}

static bool follow_recipe(struct extract *extract, struct zone *zone)
{
	const struct recipe_step *recipe = PART(extract, steps);
	struct chain_link *links = PART(extract, links);
	for (uint32_t i = 0; i < extract->step_count; i++) {
		uint64_t pc = zone->bias + recipe[i].offset;
		if (!cache_has_room(zone))
			return false;
		bool is_link = recipe[i].entry == ENTRY_CHECKED && !lookup_has(pc);
		if (is_link) {
			struct chain_link *link = &links[extract->link_count++];
			*link = (struct chain_link){ NULL, recipe[i].offset,
						     (uint32_t)(zone->code - zone->start) };
			zone->chain_next = &link->next;
		}
		if (!translate(pc, recipe[i].entry))
			return false;
	}
	return true;
}

/** Returns false if the code depends on this process. */
static bool link_stubs(const struct zone *zone)
{
	for (const struct exit_stub *stub = zone->stubs; stub < zone->stubs + zone->stub_count;
	     stub++) {
		uint64_t pc = cache_stub_pc(stub);
		const uint8_t *code = stub->kind == EXIT_BRANCH ? cache_find(pc)
				      : stub->kind == EXIT_CALL ? cache_find(CALL_ENTRY(pc))
								: NULL;
		if (code)
			cache_link(stub, code);
		// What follows the mapping differs, and each process tells of its own tracepoints.
		if (stub->kind == EXIT_FETCH || stub->kind >= EXIT_GUARD)
			return false;
	}
	return true;
}

static bool fill_extract(struct extract *extract, const struct file *file)
{
	struct zone fresh = zone_of(extract, file);
	fresh.code = fresh.start;
	fresh.stub_capacity = (extract->marks - extract->stubs) / sizeof(struct exit_stub);
	fresh.mark_capacity = (extract->entries - extract->marks) / sizeof(struct mark);
	fresh.entries.count = 0;
	struct zone *zone = cache_restart_with(fresh);
	bool is_whole = follow_recipe(extract, zone) && link_stubs(zone);
	extract->stub_count = zone->stub_count;
	extract->mark_count = zone->mark_count;
	return is_whole && !(zone->is_tied && extract->distance);
}

void extract_donate(struct thread *thread)
{
	struct extract *extracts[MAX_FILES];
	if (!may_share() || !thread->slot)
		return;
	for (unsigned i = 0; i < file_count; i++)
		extracts[i] = begin_extract(&files[i]);
	abstains = true;
	for (unsigned i = 0; i < file_count; i++) {
		if (!extracts[i] || !fill_extract(extracts[i], &files[i]))
			continue;
		thread->slot->donation = (struct donation){ (uint64_t)extracts[i],
							    extracts[i]->size, files[i].index };
		shmem_ask(thread->slot, REQUEST_DONATE);
	}
}
