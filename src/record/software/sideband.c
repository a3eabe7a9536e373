// Sideband records of the software recorder.
#include "record/software/sideband.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/clock.h"

#define MAX_COMMAND_BYTES 4096
#define MAX_KEPT_FILE_BYTES (64 << 20)

void sideband_fini(struct sideband *sideband)
{
	map_each(entry, &sideband->identities)
		free(entry->pointer);
	map_fini(&sideband->identities);
}

static int send_image(const struct sideband *sideband, const uint8_t *bytes, size_t size,
		      struct ptsight_error *error)
{
	for (size_t at = 0; at < size; at += MAX_RECORD_BYTES) {
		struct record record = { RECORD_IMAGE, .bytes = bytes + at,
					 .size = MIN(size - at, MAX_RECORD_BYTES),
					 .piece = { at, size } };
		TRY(sink_take(&sideband->sink, &record, error));
	}
	return 0;
}

/** Every 64-bit process has the same vdso, so ours stands for the program's. */
static int send_vdso(struct sideband *sideband, struct ptsight_error *error)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!header || sideband->vdso_sent)
		return 0;
	sideband->vdso_sent = true;
	return send_image(sideband, (const uint8_t *)header,
			  header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr), error);
}

static uint64_t vdso_clock_offset(void)
{
	void *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD);
	void *function = vdso ? dlsym(vdso, "__vdso_clock_gettime") : NULL;
	if (vdso)
		dlclose(vdso);
	return function ? (uint64_t)function - getauxval(AT_SYSINFO_EHDR) : 0;
}

int sideband_begin(struct sideband *sideband, char *const *argv, struct ptsight_error *error)
{
	// The runtime's timestamps are nanoseconds, and go into the TSC packets as they are.
	struct record header = { RECORD_HEADER, .text = "soft", .clock.multiplier = 1 };
	TRY(sink_take(&sideband->sink, &header, error));

	char command[MAX_COMMAND_BYTES] = "";
	for (size_t used = 0; *argv && used < sizeof(command); argv++)
		used += (size_t)snprintf(command + used, sizeof(command) - used, "%s%s",
					 used ? " " : "", *argv);
	clock_gettime(CLOCK_REALTIME, &sideband->start);
	return sink_take(&sideband->sink, &(struct record){ RECORD_COMMAND, .text = command },
			 error);
}

/** A plugin or a test that was built during the run may well be rebuilt or removed by its end. */
static bool is_worth_keeping(const struct sideband *sideband, const struct stat *status)
{
	const struct timespec *changed = &status->st_ctim, *start = &sideband->start;
	return status->st_size <= MAX_KEPT_FILE_BYTES &&
	       (changed->tv_sec != start->tv_sec ? changed->tv_sec > start->tv_sec
						 : changed->tv_nsec > start->tv_nsec);
}

static uint64_t status_key(const struct stat *status)
{
	const uint64_t parts[] = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
				   (uint64_t)status->st_ctim.tv_sec,
				   (uint64_t)status->st_ctim.tv_nsec };
	uint64_t key = 0;
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		key = hash_mix(key, parts[i]);
	return key;
}

/** A file that cannot be read has no identity; its absence shows when the trace is decoded. */
static int identify(struct sideband *sideband, const char *path, struct identity *identity,
		    struct ptsight_error *error)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return 0;
	bool keep = is_worth_keeping(sideband, &status);
	struct identity *known = map_get(&sideband->identities, status_key(&status));
	if (known && !keep) {
		*identity = *known;
		return 0;
	}

	// A file's times are coarse, so a new one may have changed without a sign in its status.
	struct ptsight_error ignored;
	AUTO(image) struct image *image = NULL;
	if (image_open(path, &image, &ignored) < 0)
		return 0;
	*identity = image_identity(image);
	if (known && identities_equal(known, identity))
		return 0;
	if (!known && (!(known = malloc(sizeof(*known))) ||
		       !map_put(&sideband->identities, status_key(&status), known))) {
		free(known);
		return fail_no_memory(error);
	}
	*known = *identity;
	return keep ? send_image(sideband, image->bytes, image->size, error) : 0;
}

static int send_map(struct sideband *sideband, struct record *record, const char *path,
		    struct ptsight_error *error)
{
	record->kind = RECORD_MAP;
	record->text = *path ? path : ANONYMOUS_PATH;
	if (*path == '/')
		TRY(identify(sideband, path, &record->map.identity, error));
	else if (*path)
		TRY(send_vdso(sideband, error));
	return sink_take(&sideband->sink, record, error);
}

/** Undoes the one escape of /proc/PID/maps, and ends the line. */
static void unescape_path(char *path)
{
	path[strcspn(path, "\n")] = '\0';
	for (char *at = path; (at = strstr(at, "\\012"));) {
		*at++ = '\n';
		memmove(at, at + 3, strlen(at + 3) + 1);
	}
}

/** Sends a line of /proc/PID/maps if it is executable. @record has the process and the time. */
static int send_maps_line(struct sideband *sideband, struct record record, char *line,
			  struct boot *boot, struct ptsight_error *error)
{
	char *at = line;
	uint64_t start = strtoull(at, &at, 16);
	uint64_t end = strtoull(at + 1, &at, 16);
	const char *permissions = at + 1;
	if (strlen(at) < 6 || permissions[2] != 'x' || (int64_t)start < 0 ||
	    boot->region_count == MAX_BOOT_REGIONS)
		return 0;
	uint64_t offset = strtoull(permissions + 5, &at, 16);
	char *path = at + strcspn(at, "/[\n");
	unescape_path(path);

	bool is_vdso = strcmp(path, VDSO_PATH) == 0;
	bool is_file = *path == '/' && access(path, R_OK) == 0;
	bool changing = permissions[1] == 'w' || (!is_file && !is_vdso);
	if (is_vdso && vdso_clock_offset())
		boot->clock_gettime = start + vdso_clock_offset();
	if (strcmp(path, "[stack]") == 0)
		start -= EXECUTABLE_STACK_BYTES;
	boot->regions[boot->region_count++] = (struct boot_region){ start, end, changing };

	record.map = (__typeof__(record.map)){ start, end - start, offset, { { 0 }, 0, 0 } };
	TRY(send_map(sideband, &record, is_file || is_vdso ? path : "", error));
	record.kind = RECORD_CHANGING;
	record.text = NULL;
	return is_file && changing ? sink_take(&sideband->sink, &record, error) : 0;
}

static FILE *open_proc_file(pid_t pid, const char *name)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return fopen(path, "re");
}

int sideband_exec(struct sideband *sideband, pid_t pid, struct boot *boot,
		  struct ptsight_error *error)
{
	char name[32] = "";
	AUTO(file) FILE *comm = open_proc_file(pid, "comm");
	if (comm && fgets(name, sizeof(name), comm))
		name[strcspn(name, "\n")] = '\0';
	struct record record = { RECORD_EXEC, (uint32_t)pid, (uint32_t)pid, monotonic_ns(),
				 .text = name };
	TRY(sink_take(&sideband->sink, &record, error));

	AUTO(file) FILE *maps = open_proc_file(pid, "maps");
	AUTO(free) char *line = NULL;
	for (size_t capacity = 0; maps && getline(&line, &capacity, maps) > 0;)
		TRY(send_maps_line(sideband, record, line, boot, error));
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
		return send_map(sideband, &record, payload, error);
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
