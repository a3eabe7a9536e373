// The head of a recording, and the identities and copies of mapped files.
#include "record/sideband.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "record/proc.h"
#include "symbol/debug_file.h"

#define MAX_COMMAND_BYTES 4096
#define MAX_NEW_FILE_BYTES (64 << 20)

const struct setup only_events = { .is_ordered = true,
				   .has_pt = true,
				   .clock.multiplier = 1,
				   .pt.control = CONTROL_PT | CONTROL_TSC | CONTROL_BRANCH };

void sideband_fini(struct sideband *sideband)
{
	map_fini_objects(&sideband->identities);
}

int sideband_send_thread(const struct sink *sink, uint32_t pid, uint32_t tid, uint64_t time_ns,
			 const char *name, struct ptsight_error *error)
{
	struct record fork = { RECORD_FORK, pid, tid, time_ns, .parent = { pid, pid } };
	TRY(tid != pid ? sink_take(sink, &fork, error) : 0);
	return name ? sink_take(sink, &(struct record){ RECORD_NAME, pid, tid, time_ns, name },
				error)
		    : 0;
}

int sideband_send_image(const struct sink *sink, const uint8_t *bytes, size_t size,
			struct ptsight_error *error)
{
	for (size_t at = 0; at < size; at += MAX_RECORD_BYTES) {
		struct record record = { RECORD_IMAGE, .bytes = bytes + at,
					 .size = MIN(size - at, MAX_RECORD_BYTES),
					 .piece = { at, size } };
		TRY(sink_take(sink, &record, error));
	}
	return 0;
}

/** Every 64-bit process has the same vdso, so ours stands for the program's. */
static int send_vdso(struct sideband *sideband, struct ptsight_error *error)
{
	size_t size;
	const uint8_t *bytes = own_vdso(&size);
	if (!bytes || sideband->vdso_sent)
		return 0;
	sideband->vdso_sent = true;
	return sideband_send_image(&sideband->sink, bytes, size, error);
}

static void describe_command(char *const *argv, pid_t pid, char *command, size_t size)
{
	size_t used = 0;
	for (; argv && *argv && used < size; argv++)
		used += (size_t)snprintf(command + used, size - used, "%s%s", used ? " " : "",
					 *argv);
	if (argv)
		return;
	AUTO(file) FILE *line = pid ? proc_open(pid, "cmdline") : NULL;
	used = line ? fread(command, 1, size - 1, line) : 0;
	for (size_t i = 0; i + 1 < used; i++)
		command[i] = (char)(command[i] ? command[i] : ' ');
	if (!used)
		snprintf(command, size, pid ? "process %d" : "all processes", pid);
}

int sideband_begin(struct sideband *sideband, const char *backend, const struct setup *setup,
		   char *const *argv, pid_t pid, struct ptsight_error *error)
{
	struct record header = { RECORD_HEADER, .text = backend, .setup = setup };
	TRY(sink_take(&sideband->sink, &header, error));

	char command[MAX_COMMAND_BYTES] = "";
	describe_command(argv, pid, command, sizeof(command));
	sideband->start_ns = clock_ns(CLOCK_REALTIME);
	sideband->start_tick_ns = clock_ns(CLOCK_REALTIME_COARSE);
	return sink_take(&sideband->sink, &(struct record){ RECORD_COMMAND, .text = command },
			 error);
}

/** A plugin or a test that was built during the run may well be rebuilt or removed by its end. */
static bool is_worth_keeping(const struct sideband *sideband, const struct stat *status)
{
	// Files get the time of the last tick, so any of that tick may be new, but for the program.
	uint64_t since_ns =
		sideband->identities.count ? sideband->start_tick_ns : sideband->start_ns;
	return status->st_size <= MAX_NEW_FILE_BYTES && ns_of(status->st_ctim) >= since_ns;
}

static uint64_t status_key(const struct stat *status, const char *path)
{
	const uint64_t parts[] = { status->st_dev, status->st_ino, (uint64_t)status->st_size,
				   ns_of(status->st_ctim) };
	uint64_t key = hash_text(0, path, strlen(path));
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		key = hash_mix(key, parts[i]);
	return key;
}

/** Tells whether a reader will find the @image with this @status, or its like, at @path. */
static bool is_at_path(const struct image *image, const struct stat *status, const char *path)
{
	struct stat found;
	struct ptsight_error ignored;
	struct identity identity = image_identity(image);
	AUTO(image) struct image *other = NULL;
	return stat(path, &found) == 0 && found.st_size == status->st_size &&
	       ((found.st_dev == status->st_dev && found.st_ino == status->st_ino) ||
		(image_open(path, &other, &ignored) == 0 && image_matches(other, &identity)));
}

/** Returns the debug file that only the process @pid can see, as in a container; or NULL. */
static struct image *find_private_debug_file(const struct image *image, const char *path,
					     uint32_t pid)
{
	AUTO(image) struct image *shared = debug_file_under(image, path, "");
	return shared ? NULL : debug_file_under(image, path, FORMATTED("/proc/%u/root", pid));
}

static int send_copy(const struct sideband *sideband, const struct image *image, const char *path,
		     uint32_t pid, struct ptsight_error *error)
{
	AUTO(image) struct image *debug = find_private_debug_file(image, path, pid);
	TRY(debug ? sideband_send_image(&sideband->sink, debug->bytes, debug->size, error) : 0);
	return sideband_send_image(&sideband->sink, image->bytes, image->size, error);
}

/** A file that cannot be read has no identity; its absence shows when the trace is decoded. */
static int identify(struct sideband *sideband, const char *path, const char *source,
		    struct record *record, struct ptsight_error *error)
{
	struct identity *identity = &record->map.identity;
	struct stat status;
	if (stat(source, &status) < 0)
		return 0;
	bool keep = is_worth_keeping(sideband, &status);
	struct identity *known = map_get(&sideband->identities, status_key(&status, path));
	if (known && !keep) {
		*identity = *known;
		return 0;
	}

	// A file's times are coarse, so a new one may have changed without a sign in its status.
	struct ptsight_error ignored;
	AUTO(image) struct image *image = NULL;
	if (image_open(source, &image, &ignored) < 0)
		return 0;
	*identity = image_identity(image);
	if (known && identities_equal(known, identity))
		return 0;
	TRY_MEMORY(known = map_ensure_object(&sideband->identities, status_key(&status, path),
					     sizeof(*known)),
		   error);
	*known = *identity;
	return keep || !is_at_path(image, &status, path)
		       ? send_copy(sideband, image, path, record->pid, error)
		       : 0;
}

int sideband_send_map(struct sideband *sideband, struct record *record, const char *path,
		      struct ptsight_error *error)
{
	return sideband_send_file(sideband, record, path, path, error);
}

int sideband_send_file(struct sideband *sideband, struct record *record, const char *path,
		       const char *source, struct ptsight_error *error)
{
	record->kind = RECORD_MAP;
	record->text = *path ? path : ANONYMOUS_PATH;
	if (*path == '/')
		TRY(identify(sideband, path, source, record, error));
	else if (strcmp(path, VDSO_PATH) == 0)
		TRY(send_vdso(sideband, error));
	return sink_take(&sideband->sink, record, error);
}
