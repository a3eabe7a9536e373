// The software recorder's sideband.
#include "record/software/notes.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "record/software/bounds.h"
#include "record/software/state.h"

static uint64_t vdso_clock_offset(void)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
	void *function = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
	if (vdso)
		dlclose(vdso);
	return function ? (uint64_t)function - getauxval(AT_SYSINFO_EHDR) : 0;
}

/** Sends the mapping of @record, adds its marked functions to @waypoints, stores @bounds. */
static int send_map(struct recorder *recorder, struct record *record, const char *path,
		    struct waypoint_list *waypoints, uint32_t *bounds, struct ptsight_error *error)
{
	static const uint8_t actions[MARK_KINDS] = { [MARK_TRIGGER] = WAYPOINT_TRIGGER,
						     [MARK_START] = WAYPOINT_START,
						     [MARK_STOP] = WAYPOINT_STOP };
	TRY(sideband_send_map(&recorder->sideband, record, path, error));
	AUTO(vector) struct mark_list marks = { 0 };
	struct software *soft = recorder->backend;
	bool whole = marks_find(&recorder->marks, record, &marks) &&
		     (!recorder->options.with_timing ||
		      bounds_find(&soft->segment, &recorder->marks.modules, record, bounds));
	vector_each(mark, &marks.all)
		whole = whole && vector_push(&waypoints->all,
					     (struct waypoint){ mark->vaddr, actions[mark->kind] });
	return whole ? 0 : fail_no_memory(error);
}

/** The path may name another file here than in the process, or than when it was mapped. */
static bool is_file_at_path(const struct proc_maps *maps, struct stat *status)
{
	const int fields_before_inode = 4;
	const char *inode = maps->line;
	for (int i = 0; inode && i < fields_before_inode; i++)
		inode = strchr(inode + 1, ' ');
	return inode && stat(maps->path, status) == 0 && S_ISREG(status->st_mode) &&
	       status->st_ino == strtoull(inode, NULL, 10);
}

/** Tells whether a page of the mapping has been written to, and so is no longer the file's. */
static bool has_own_pages(pid_t tid, const struct proc_maps *maps)
{
	const uint64_t present_or_swapped = 3ul << 62, of_file = 1ul << 61;
	AUTO(file) FILE *pages = proc_open(tid, "pagemap");
	uint64_t entry;
	if (!pages ||
	    fseeko(pages, (off_t)(maps->start / PAGE_BYTES * sizeof(entry)), SEEK_SET) < 0)
		return false;
	for (uint64_t at = maps->start; at < maps->end && fread(&entry, sizeof(entry), 1, pages);
	     at += PAGE_BYTES)
		if (entry & present_or_swapped && !(entry & of_file))
			return true;
	return false;
}

/** @record has the process and the time. @running is one of its threads, or 0 at an exec. */
static int send_mapping(struct recorder *recorder, struct record record, pid_t running,
			const struct proc_maps *maps, struct payload *payload,
			struct ptsight_error *error)
{
	uint64_t start = maps->start, end = maps->end;
	bool is_vdso = strcmp(maps->path, VDSO_PATH) == 0;
	struct stat status;
	bool is_at_path = *maps->path == '/' && is_file_at_path(maps, &status);
	bool is_file = *maps->path == '/' && access(maps->path, R_OK) == 0 && !maps->is_shared &&
		       (!running || is_at_path);
	bool changing = maps->is_writable || (!is_file && !is_vdso) ||
			(is_file && running && has_own_pages(running, maps));
	if (is_vdso && vdso_clock_offset())
		payload->boot.clock_gettime = start + vdso_clock_offset();
	if (strcmp(maps->path, "[stack]") == 0)
		start -= EXECUTABLE_STACK_BYTES;
	uint64_t key = is_at_path && !changing && !running
			       ? extracts_key(&status, maps->file_offset, end - start)
			       : 0;
	TRY_MEMORY(vector_push(&payload->regions, (struct boot_region){ start, end, changing,
									maps->is_writable, key }),
		   error);

	record.map = (__typeof__(record.map)){ start, end - start, maps->file_offset };
	TRY(send_map(recorder, &record, is_file || is_vdso ? maps->path : "", &payload->waypoints,
		     &vector_last(&payload->regions)->bounds, error));
	record.kind = RECORD_CHANGING;
	record.text = NULL;
	return is_file && changing ? sink_take(&recorder->sideband.sink, &record, error) : 0;
}

int sideband_process(struct recorder *recorder, pid_t pid, pid_t tid, bool has_run,
		     struct payload *payload, struct ptsight_error *error)
{
	char name[PROC_NAME_BYTES];
	struct record record = { RECORD_EXEC, (uint32_t)pid, (uint32_t)pid, monotonic_ns(),
				 .text = proc_name(pid, name) };
	TRY(sink_take(&recorder->sideband.sink, &record, error));

	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(tid);
	while (proc_maps_next(&maps))
		TRY(send_mapping(recorder, record, has_run ? tid : 0, &maps, payload, error));
	return 0;
}

/** The thread waits for the note to be read before any code of the mapping can run. */
static int send_new_map(struct recorder *recorder, struct slot *slot, struct record *record,
			const char *path, struct ptsight_error *error)
{
	AUTO(vector) struct waypoint_list found = { 0 };
	uint32_t bounds = 0;
	int status = send_map(recorder, record, path, &found, &bounds, error);
	slot->bounds = bounds;
	size_t count = MIN(found.all.count, MAX_WAYPOINTS_PER_MAPPING);
	if (count) {
		memcpy(slot->waypoints, found.all.items, count * sizeof(*slot->waypoints));
		slot->waypoint_count = (uint32_t)count;
	}
	if (count < found.all.count)
		recorder_warn(
			recorder,
			"more than 64 functions of one library have the names given to --trigger, "
			"--start and --stop, and the rest are passed over; name a rarer function");
	return status;
}

int sideband_note(struct recorder *recorder, struct slot *slot, struct record record,
		  const struct note *note, const char *payload, struct ptsight_error *error)
{
	const struct sideband *sideband = &recorder->sideband;
	record.time_ns = note->time_ns;
	if (note->kind == NOTE_START) {
		record.kind = RECORD_FORK;
		record.parent.pid = note->start.parent_pid;
		record.parent.tid = note->start.parent_tid;
		TRY(sink_take(&sideband->sink, &record, error));
		record.kind = RECORD_SHARE;
		return note->start.shares_memory ? sink_take(&sideband->sink, &record, error) : 0;
	}

	record.map.start = note->range.start;
	record.map.size = note->range.size;
	record.map.file_offset = note->range.file_offset;
	switch (note->kind) {
	case NOTE_MAP:
		return send_new_map(recorder, slot, &record, payload, error);
	case NOTE_PERF_MAP:
		return jit_files_note(&recorder->jit_files, record.pid,
				      (struct perf_map_note){ note->time_ns, note->perf_map.size,
							      note->perf_map.is_opened },
				      error);
	case NOTE_KILLED:
		return recorder_note_killed(recorder, note->killed.pid, (int)note->killed.signal)
			       ? 0
			       : fail_no_memory(error);
	case NOTE_NAME:
		record.kind = RECORD_NAME;
		record.text = payload;
		break;
	case NOTE_CHANGING:
		record.kind = RECORD_CHANGING;
		break;
	case NOTE_CODE:
		record.kind = RECORD_CODE;
		record.bytes = (const uint8_t *)payload;
		record.size = note->payload_size;
		break;
	default:
		return 0;
	}
	return sink_take(&sideband->sink, &record, error);
}
