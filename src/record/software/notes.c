// The software recorder's sideband.
#include "record/software/notes.h"

#include <dlfcn.h>
#include <sys/auxv.h>

#include "base/clock.h"
#include "record/proc.h"

static uint64_t vdso_clock_offset(void)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
	void *function = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
	if (vdso)
		dlclose(vdso);
	return function ? (uint64_t)function - getauxval(AT_SYSINFO_EHDR) : 0;
}

/** @record has the process and the time. */
static int send_mapping(struct sideband *sideband, struct record record,
			const struct proc_maps *maps, struct boot *boot,
			struct ptsight_error *error)
{
	uint64_t start = maps->start, end = maps->end;
	bool is_vdso = strcmp(maps->path, VDSO_PATH) == 0;
	bool is_file = *maps->path == '/' && access(maps->path, R_OK) == 0;
	bool changing = maps->is_writable || (!is_file && !is_vdso);
	if (is_vdso && vdso_clock_offset())
		boot->clock_gettime = start + vdso_clock_offset();
	if (strcmp(maps->path, "[stack]") == 0)
		start -= EXECUTABLE_STACK_BYTES;
	boot->regions[boot->region_count++] = (struct boot_region){ start, end, changing };

	record.map = (__typeof__(record.map)){ start, end - start, maps->file_offset };
	TRY(sideband_send_map(sideband, &record, is_file || is_vdso ? maps->path : "", error));
	record.kind = RECORD_CHANGING;
	record.text = NULL;
	return is_file && changing ? sink_take(&sideband->sink, &record, error) : 0;
}

int sideband_exec(struct sideband *sideband, pid_t pid, struct boot *boot,
		  struct ptsight_error *error)
{
	char name[PROC_NAME_BYTES];
	struct record record = { RECORD_EXEC, (uint32_t)pid, (uint32_t)pid, monotonic_ns(),
				 .text = proc_name(pid, name) };
	TRY(sink_take(&sideband->sink, &record, error));

	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(pid);
	while (boot->region_count < MAX_BOOT_REGIONS && proc_maps_next(&maps))
		TRY(send_mapping(sideband, record, &maps, boot, error));
	return 0;
}

int sideband_note(struct sideband *sideband, uint32_t pid, uint32_t tid, const struct note *note,
		  const char *payload, struct ptsight_error *error)
{
	struct record record = { .pid = pid, .tid = tid, .time_ns = note->time_ns };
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
		return sideband_send_map(sideband, &record, payload, error);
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
