// The software recorder's sideband.
#include "record/software/notes.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/temp_file.h"
#include "record/mapped_file.h"
#include "record/namespaces.h"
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
static int send_map(struct recorder *recorder, struct record *record,
		    const struct mapped_file *file, struct waypoint_list *waypoints,
		    uint32_t *bounds, struct ptsight_error *error)
{
	static const uint8_t actions[MARK_KINDS] = { [MARK_TRIGGER] = WAYPOINT_TRIGGER,
						     [MARK_START] = WAYPOINT_START,
						     [MARK_STOP] = WAYPOINT_STOP };
	TRY(sideband_send_file(&recorder->sideband, record, file->path, file->source, error));
	if (*file->path == '/' && (marks_any(&recorder->marks) || recorder->options.with_timing))
		TRY_MEMORY(marks_supply(&recorder->marks, record, file->source), error);
	AUTO(vector) struct mark_list marks = { 0 };
	struct software *soft = recorder->backend;
	TRY_MEMORY(marks_find(&recorder->marks, record, &marks) &&
			   (!recorder->options.with_timing ||
			    bounds_find(&soft->segment, &recorder->marks.modules, record, bounds)),
		   error);
	vector_each(mark, &marks.all) {
		if (mark->kind == MARK_ARGUMENTS ||
		    (mark->kind == MARK_TRIGGER && recorder->options.slow_ns))
			TRY(probes_add(recorder, mark, waypoints, error));
		else
			TRY_MEMORY(
				vector_push(&waypoints->all,
					    (struct waypoint){ mark->vaddr, actions[mark->kind] }),
				error);
	}
	return 0;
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

/** The mappings of a process that is being joined, or is at its exec. */
struct survey {
	struct recorder *recorder;
	struct payload *payload;
	struct record record; // with the process and the time
	pid_t tid;
	bool has_run;
	struct proc_maps maps;
	struct mapped_file file; // of this mapping, or of the last one that has any
	uint64_t file_vaddr, file_offset;
};

static bool is_elf(const struct mapped_file *file)
{
	return FILE_STARTS_WITH(file->source, ELFMAG);
}

/** Stores the offset in `file` if the mapping's code is that file's, or a copy in its place. */
static bool find_file(struct survey *survey, uint64_t *offset)
{
	const struct proc_maps *maps = &survey->maps;
	*offset = maps->file_offset;
	if (*maps->path == '/' && survey->file_vaddr == maps->start)
		return (!maps->is_shared && survey->file.status.st_nlink) || is_elf(&survey->file);
	if (!survey->file_vaddr || !survey->has_run)
		return false;
	AUTO(fd) int memory = memory_open(survey->tid);
	return mapped_file_has_copy(&survey->file, survey->file_vaddr, survey->file_offset, memory,
				    maps, offset);
}

static int send_mapping(struct survey *survey, struct ptsight_error *error)
{
	static const struct mapped_file anonymous, vdso = { VDSO_PATH };
	const struct proc_maps *maps = &survey->maps;
	struct payload *payload = survey->payload;
	struct record record = survey->record;
	uint64_t start = maps->start, end = maps->end, offset;
	bool is_vdso = strcmp(maps->path, VDSO_PATH) == 0,
	     is_file = !is_vdso && find_file(survey, &offset);
	bool changing = maps->is_writable || maps->is_shared ||
			(!is_vdso && (!is_file || survey->file_vaddr != start)) ||
			(is_file && survey->has_run && has_own_pages(survey->tid, maps));
	if (is_vdso && vdso_clock_offset())
		payload->boot.clock_gettime = start + vdso_clock_offset();
	if (strcmp(maps->path, "[stack]") == 0)
		start -= EXECUTABLE_STACK_BYTES;
	struct boot_region region = { start,  end, changing, maps->is_writable, maps->is_readable,
				      is_file };
	if (is_file && !changing && !survey->has_run)
		region.key = extracts_key(&survey->file.status, offset, end - start);
	record.map = (__typeof__(record.map)){ start, end - start, is_file ? offset : 0 };
	TRY(send_map(survey->recorder, &record,
		     is_file   ? &survey->file
		     : is_vdso ? &vdso
			       : &anonymous,
		     &payload->waypoints, &region.bounds, error));
	TRY_MEMORY(vector_push(&payload->regions, region), error);
	record.kind = RECORD_CHANGING;
	record.text = NULL;
	return is_file && changing ? sink_take(&survey->recorder->sideband.sink, &record, error)
				   : 0;
}

static int survey_mapping(struct survey *survey, struct ptsight_error *error)
{
	const struct proc_maps *maps = &survey->maps;
	struct span *vdso = &survey->payload->boot.vdso;
	if (starts_with(maps->path, "[vvar") || strcmp(maps->path, VDSO_PATH) == 0)
		*vdso = (struct span){ vdso->start ?: maps->start, maps->end };
	// Code that has been copied may have left only the file's headers before it.
	struct mapped_file file;
	if ((maps->is_executable || (survey->has_run && !maps->file_offset)) &&
	    mapped_file_find(survey->tid, maps, &file) && (file.status.st_nlink || is_elf(&file))) {
		survey->file = file;
		survey->file_vaddr = maps->start;
		survey->file_offset = maps->file_offset;
	}
	return maps->is_executable ? send_mapping(survey, error) : 0;
}

int sideband_process(struct recorder *recorder, pid_t pid, pid_t tid, bool has_run,
		     struct payload *payload, struct ptsight_error *error)
{
	char name[PROC_NAME_BYTES];
	struct record record = { RECORD_EXEC, (uint32_t)pid, (uint32_t)pid, monotonic_ns(),
				 .text = proc_name(pid, name) };
	TRY(sink_take(&recorder->sideband.sink, &record, error));

	struct survey survey = { recorder, payload, record, tid, has_run, proc_maps_open(tid) };
	int status = 0;
	while (status == 0 && proc_maps_next_of_any(&survey.maps))
		status = survey_mapping(&survey, error);
	auto_proc_maps(&survey.maps);
	return status;
}

/** The thread waits for the note to be read before any code of the mapping can run. */
static int send_new_map(struct recorder *recorder, struct slot *slot, struct record *record,
			const struct note *note, const char *path, struct ptsight_error *error)
{
	struct mapped_file file;
	bool is_found = note->range.is_file && mapped_file_of_fd((pid_t)record->tid, note->range.fd,
								 note->range.inode, path, &file);
	if (!is_found)
		*file.path = *file.source = '\0';
	if (note->range.is_file)
		slot->lacks_file = !is_found;
	AUTO(vector) struct waypoint_list found = { 0 };
	uint32_t bounds = 0;
	int status = send_map(recorder, record, &file, &found, &bounds, error);
	slot->bounds = bounds;
	size_t count = MIN(found.all.count, MAX_WAYPOINTS_PER_MAPPING);
	if (count) {
		memcpy(slot->waypoints, found.all.items, count * sizeof(*slot->waypoints));
		slot->waypoint_count = (uint32_t)count;
	}
	const char *problem =
		"too many functions of one library have the names given to --args, "
		"--trigger, --start and --stop, and some are passed over; name a rarer function";
	return status < 0 || count == found.all.count
		       ? status
		       : recorder_omit(recorder, OMISSION_OTHER, problem, error);
}

static int send_hand_back(struct recorder *recorder, struct record record, const char *why,
			  struct ptsight_error *error)
{
	char name[PROC_NAME_BYTES];
	const char *text =
		FORMATTED("process %u (%s) runs on untraced from 0x%lx, as %s", record.pid,
			  proc_name((pid_t)record.pid, name), record.map.start, why);
	TRY(recorder_omit(recorder, OMISSION_UNTRACED, text, error));
	return sink_take(
		&recorder->sideband.sink,
		&(struct record){ RECORD_LOST, record.pid, record.tid, monotonic_ns(), LOST_TEXT },
		error);
}

/** A parent knows its child by the id that it has in the parent's namespace. */
static bool note_killed(struct recorder *recorder, uint32_t parent, const struct note *note)
{
	const struct software *soft = recorder->backend;
	const struct map_entry *known =
		map_find(&soft->nested_children, key_of_pair(parent, note->killed.pid));
	if (!known && !namespace_is_ours((pid_t)parent, "pid"))
		return true;
	return recorder_note_killed(recorder, known ? (uint32_t)known->number : note->killed.pid,
				    (int)note->killed.signal);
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
		return send_new_map(recorder, slot, &record, note, payload, error);
	case NOTE_PERF_MAP:
		return jit_files_note(&recorder->jit_files, record.pid,
				      (struct perf_map_note){ note->time_ns, note->perf_map.size,
							      note->perf_map.is_opened },
				      error);
	case NOTE_KILLED:
		return note_killed(recorder, record.pid, note) ? 0 : fail_no_memory(error);
	case NOTE_HAND_BACK:
		return send_hand_back(recorder, record, payload, error);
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
