// The program's memory, and breakpoints, which leave that as it is.
#include <sys/uio.h>

#include "debug/stub/parts.h"
#include "record/proc.h"
#include "record/software/payload.h"

bool read_memory(struct stub *stub, struct request *request, struct reply *reply)
{
	uint64_t vaddr, size;
	if (!request_pair(request, &vaddr, &size))
		return false;
	size = MIN(size, MAX_PACKET_TEXT_BYTES / 2);
	AUTO(free) void *bytes = malloc(size + 1);
	ssize_t got = bytes ? pread(stub->run.memory, bytes, size, (off_t)vaddr) : -1;
	reply_hex(reply, bytes, (size_t)MAX(got, 0));
	return got > 0;
}

/** What the program could not have written may be code that the runtime takes to be fixed. */
static bool store(struct stub *stub, uint64_t vaddr, char *bytes, size_t size)
{
	struct run *run = &stub->run;
	uint64_t *patches = debuggee_settings(run->recorder)->patches;
	struct iovec ours = { bytes, size }, theirs = { (void *)vaddr, size };
	if (!size || process_vm_writev(run->current_tid, &ours, 1, &theirs, 1, 0) == (ssize_t)size)
		return true;
	for (uint64_t page = ALIGN_DOWN(vaddr, PAGE_BYTES); page < vaddr + size;
	     page += PAGE_BYTES) {
		size_t at = 0;
		while (at < run->patch_count && patches[at] != page)
			at++;
		if (at == MAX_PATCHES)
			return false;
		patches[at] = page;
		run->patch_count += at == run->patch_count;
	}
	return memory_write(run->memory, vaddr, bytes, size);
}

bool write_memory(struct stub *stub, struct request *request, struct reply *reply)
{
	uint64_t vaddr, size;
	if (!request_pair(request, &vaddr, &size) || !request_skip(request, ":"))
		return false;
	size_t given = (size_t)(request->end - request->at);
	char *bytes = request->letter == 'M' ? request_hex(request, &given) : request->at;
	reply_text(reply, "OK");
	return given == size && store(stub, vaddr, bytes, given);
}

bool describe_region(struct stub *stub, struct request *request, struct reply *reply)
{
	uint64_t vaddr;
	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(stub->run.current_tid);
	if (!request_number(request, &vaddr))
		return false;
	bool is_found;
	while ((is_found = proc_maps_next_of_any(&maps)) && maps.end <= vaddr)
		;
	if (!is_found || vaddr < maps.start) {
		reply_format(reply, "start:%lx;size:%lx;", vaddr,
			     (is_found ? maps.start : UINT64_MAX) - vaddr);
		return true;
	}
	reply_format(reply, "start:%lx;size:%lx;permissions:%s%s%s;", maps.start,
		     maps.end - maps.start, maps.is_readable ? "r" : "",
		     maps.is_writable ? "w" : "", maps.is_executable ? "x" : "");
	if (*maps.path) {
		reply_text(reply, "name:");
		reply_hex(reply, maps.path, strlen(maps.path));
		reply_text(reply, ";");
	}
	return true;
}

/** Returns how many breakpoints are at @vaddr or below. */
static size_t count_up_to(const struct run *run, uint64_t vaddr)
{
	return vector_upper_bound(&run->breakpoints, vaddr, vaddr);
}

bool insert_breakpoint(struct stub *stub, struct request *request, struct reply *reply)
{
	struct run *run = &stub->run;
	uint64_t vaddr, kind;
	uint8_t byte;
	if (!request_pair(request, &vaddr, &kind) || !memory_read(run->memory, vaddr, &byte, 1) ||
	    run->breakpoints.count == MAX_BREAKPOINTS)
		return false;
	size_t at = count_up_to(run, vaddr);
	reply_text(reply, "OK");
	return vector_insert(&run->breakpoints, at, (struct breakpoint){ vaddr });
}

bool remove_breakpoint(struct stub *stub, struct request *request, struct reply *reply)
{
	struct run *run = &stub->run;
	uint64_t vaddr, kind;
	if (!request_pair(request, &vaddr, &kind))
		return false;
	size_t after = count_up_to(run, vaddr);
	if (after && run->breakpoints.items[after - 1].vaddr == vaddr)
		vector_remove(&run->breakpoints, after - 1);
	reply_text(reply, "OK");
	return true;
}

void publish_changes(struct stub *stub, bool only_patches)
{
	struct run *run = &stub->run;
	struct debugging *settings = debuggee_settings(run->recorder);
	size_t count = run->breakpoints.count, size = count * sizeof(uint64_t);
	bool is_same = count == settings->breakpoint_count &&
		       (!count || memcmp(settings->breakpoints, run->breakpoints.items, size) == 0);
	if (!run->patch_count && (is_same || only_patches))
		return;
	if (count)
		memcpy(settings->breakpoints, run->breakpoints.items, size);
	settings->breakpoint_count = (uint32_t)count;
	settings->patch_count = (uint32_t)run->patch_count;
	settings->generation++;
	run->patch_count = 0;
}
