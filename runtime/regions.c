// A sorted list of regions, and what each change to it means for the cache and the recorder.
#include "regions.h"

#include "changing.h"
#include "extract.h"
#include "native.h"
#include "note.h"
#include "shmem.h"
#include "waypoints.h"

// The array's free room lies before the index `gap`, where the last change was, as the next one is
// likely to be near it.
static struct region *regions;
static size_t count, capacity, gap;
static uint32_t mappings;

static struct region *nth(size_t index)
{
	return &regions[index < gap ? index : index + capacity - count];
}

static void move_gap(size_t index)
{
	for (; gap > index; gap--)
		regions[gap - 1 + capacity - count] = regions[gap - 1];
	for (; gap < index; gap++)
		regions[gap] = regions[gap + capacity - count];
}

/** Returns the index of the first region that ends after @vaddr. */
static size_t first_after(uint64_t vaddr)
{
	size_t low = 0, high = count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (nth(middle)->end <= vaddr)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct region *region_at(uint64_t vaddr)
{
	size_t index = first_after(vaddr);
	return index < count && nth(index)->start <= vaddr ? nth(index) : NULL;
}

static bool continues_fixed(const struct region *region, const struct region *next)
{
	return region->end == next->start && region->executable && next->executable &&
	       !region->changing && !next->changing;
}

struct span region_use_fixed(struct region *region)
{
	struct span span = { region->start, region->end };
	region->translated = true;
	for (struct region *next; (next = region_at(span.end)) && continues_fixed(region, next);
	     region = next) {
		next->translated = true;
		span.end = next->end;
	}
	return span;
}

static void insert(size_t index, struct region region)
{
	if (count == capacity) {
		size_t bytes = capacity * sizeof(*regions);
		gap = count;
		capacity = MAX(2 * capacity, 128);
		struct region *old = regions;
		regions = memcpy(system_allocate(capacity * sizeof(*regions)), old, bytes);
		if (old)
			system_unmap(old, bytes);
	}
	move_gap(index);
	regions[gap++] = region;
	count++;
}

/** Makes @vaddr a boundary, and returns the index of the first region at or after it. */
static size_t split_at(uint64_t vaddr)
{
	size_t index = first_after(vaddr);
	if (index == count || nth(index)->start >= vaddr)
		return index;
	insert(index, *nth(index));
	nth(index)->end = nth(index + 1)->start = vaddr;
	return index + 1;
}

bool regions_has_bound(uint64_t vaddr)
{
	const struct region *region = region_at(vaddr);
	uint64_t at = region ? vaddr - region->bounds_start : 0;
	return region && region->bounds && region->bounds[at / 64] >> at % 64 & 1;
}

struct margins regions_margins(uint64_t vaddr)
{
	const struct region *region = region_at(vaddr);
	if (!region || !region->bounds)
		return (struct margins){ 0 };
	uint64_t at = vaddr - region->bounds_start, size = region->end - region->bounds_start;
	uint64_t low = at / 64, high = low, up_to_here = UINT64_MAX >> (63 - at % 64);
	uint64_t before = region->bounds[low] & up_to_here,
		 after = region->bounds[low] & ~up_to_here;
	while (!before && low)
		before = region->bounds[--low];
	while (!after && (high + 1) * 64 < size)
		after = region->bounds[++high];
	uint64_t start = before ? low * 64 + 63 - (uint64_t)__builtin_clzl(before) : 0;
	uint64_t end = after ? high * 64 + (uint64_t)__builtin_ctzl(after) : size;
	return (struct margins){ (uint32_t)(at - start), (uint32_t)(end - at) };
}

static struct region *add(struct span span, bool changing, bool writable)
{
	size_t index = first_after(span.start);
	insert(index, (struct region){ span.start, span.end, ++mappings, true, writable, changing,
				       .bounds_start = span.start });
	return nth(index);
}

void regions_add_initial(const struct boot_region *initial)
{
	struct region *region = add((struct span){ initial->start, initial->end },
				    initial->changing, initial->writable);
	region->is_file = initial->is_file;
	region->bounds = shmem_bounds_at(initial->bounds);
}

/** Waits for the bounds of the mapping that the calling thread has just told the recorder of. */
static const uint64_t *fetch_bounds(void)
{
	struct slot *slot = thread_current()->slot;
	note_wait();
	return slot ? shmem_bounds_at(atomic_exchange(&slot->bounds, 0)) : NULL;
}

static void send_range(enum note_kind kind, struct span span)
{
	note_send((struct note){ kind, .time_ns = clock_next_ns(),
				 .range = { span.start, span.end - span.start } },
		  "", 0);
}

static void send_file(struct span span, const struct mapped_file *file)
{
	note_send((struct note){ NOTE_MAP, .time_ns = clock_next_ns(),
				 .range = { span.start, span.end - span.start, file->offset,
					    file->inode, file->fd, true } },
		  file->path, strlen(file->path));
}

/** Removes the translations of @region, which may no longer run. Returns true if all must go. */
static bool withdraw(struct region *region)
{
	if (region->changing && region->executable)
		changing_drop(region->start, region->end);
	extract_forget((struct span){ region->start, region->end });
	region->executable = false;
	return region->translated;
}

static void flush_cache(void)
{
	cache_stop_threads();
	cache_resume_threads(true);
	for (size_t i = 0; i < count; i++)
		nth(i)->translated = false;
}

static void remove_regions(struct span span, bool keeps_files)
{
	size_t first = split_at(span.start);
	size_t end = split_at(span.end), kept = first;
	bool flush = false;
	for (size_t i = first; i < end; i++) {
		flush |= withdraw(nth(i));
		nth(i)->is_covered = true;
		if (keeps_files && nth(i)->is_file)
			*nth(kept++) = *nth(i);
	}
	if (kept < end)
		move_gap(kept);
	count -= end - kept;
	if (kept == first)
		waypoints_remove(span);
	if (flush)
		flush_cache();
}

void regions_unmap(struct span span)
{
	remove_regions(span, false);
}

void regions_cover(struct span span, int protection)
{
	remove_regions(span, true);
	if (protection & PROT_EXEC)
		regions_protect(span, protection);
}

bool regions_have_one_file(struct span span)
{
	const struct region *first = region_at(span.start), *last = region_at(span.end - 1);
	return first && last && first->is_file && !first->is_covered &&
	       first->mapping == last->mapping;
}

static void map_anonymous(struct span span)
{
	// Each unit makes a thread log the time if its epoch is older.
	add(span, true, false);
	send_range(NOTE_MAP, span);
	cache_epoch++;
}

void regions_map_file(struct span span, const struct mapped_file *file, bool writable)
{
	regions_unmap(span);
	// Every thread must log a later time before it runs this code: decoders go by that.
	cache_stop_threads();
	struct region *region = add(span, writable || file->is_shared, writable);
	region->is_file = true;
	send_file(span, file);
	if (region->changing)
		send_range(NOTE_CHANGING, span);
	if (boot_parameters.has_waypoints)
		waypoints_fetch();
	if (boot_parameters.logs_times)
		region->bounds = fetch_bounds();
	cache_resume_threads(false);
}

/** The decoder links the blocks of a file directly, so a whole mapping must change at once. */
static void make_changing(uint32_t mapping)
{
	cache_stop_threads();
	bool flush = false;
	for (size_t i = 0; i < count; i++) {
		struct region *region = nth(i);
		if (region->mapping != mapping)
			continue;
		flush |= region->translated;
		extract_forget((struct span){ region->start, region->end });
		region->changing = true;
		region->translated = false;
		send_range(NOTE_CHANGING, (struct span){ region->start, region->end });
	}
	cache_resume_threads(flush);
}

void regions_note_patch(uint64_t vaddr)
{
	const struct region *region = region_at(vaddr);
	if (region && !region->changing)
		make_changing(region->mapping);
}

void regions_protect(struct span span, int protection)
{
	size_t index = split_at(span.start);
	split_at(span.end);
	bool flush = false;
	for (uint64_t at = span.start; at < span.end; at = nth(index++)->end) {
		uint64_t next = index < count ? MIN(nth(index)->start, span.end) : span.end;
		if (at < next && protection & PROT_EXEC)
			map_anonymous((struct span){ at, next });
		else if (next == span.end)
			break;

		struct region *region = nth(index);
		region->writable = protection & PROT_WRITE;
		if (protection & (region->is_covered ? PROT_EXEC : PROT_WRITE) && !region->changing)
			make_changing(region->mapping);
		if (protection & PROT_EXEC)
			region->executable = true;
		else
			flush |= withdraw(region);
	}
	if (flush)
		flush_cache();
}
