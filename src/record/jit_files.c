// Following the two kinds of file. Their formats are in perf's jit-interface.txt and
// jitdump-specification.txt.
#include "record/jit_files.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/cursor.h"
#include "base/io.h"
#include "base/text_file.h"
#include "record/namespaces.h"
#include "record/proc.h"
#include "symbol/jit.h"

#define POLL_PERIOD_NS (50 * NS_PER_MS)
#define FILE_CLOCK_TICK_NS (10 * NS_PER_MS)
#define READ_BYTES 65536
#define MAP_NAME(process) FORMATTED("perf-%d.map", (process)->own_pid)

#define JITDUMP_MAGIC 0x4a695444
#define JITDUMP_HAS_TSC 1 // a flag: its times are not CLOCK_MONOTONIC's

struct jitdump_header {
	uint32_t magic, version, size, machine, padding, pid;
	uint64_t time, flags;
};

enum {
	JITDUMP_CODE_LOAD,
	JITDUMP_CODE_MOVE,
};

/** How both of those records start. */
struct jitdump_record {
	uint32_t kind, size;
	uint64_t time;
	uint32_t pid, tid;
	uint64_t vaddr;
};

struct jit_process {
	uint32_t pid;
	pid_t own_pid; // in its namespace
	int folder_fd; // its /tmp
	uid_t user;
	uint64_t start_ns; // of its program, or of the attach

	bool was_dead; // at the last poll

	int map_fd;
	bool has_notes;		      // of its writes to the map
	uint64_t map_offset;	      // up to which that is read, or is an earlier process's
	uint64_t stale_ns;	      // the time of such a file, or 0
	uint64_t seen_bytes, seen_ns; // its size at the last look, and when that was

	int dump_fd;
	uint64_t dump_offset;
	bool dump_has_times;
	struct map dump_names; // by the index of their code, for when that moves
};

static void close_dump(struct jit_process *process)
{
	auto_fd(&process->dump_fd);
	map_fini_objects(&process->dump_names);
	process->dump_fd = -1;
	process->dump_offset = 0;
}

static void process_free(const struct jit_files *files, struct jit_process *process)
{
	if (files->removes_maps && process->map_fd >= 0 && proc_is_dead((pid_t)process->pid))
		unlinkat(process->folder_fd, MAP_NAME(process), 0);
	close_dump(process);
	auto_fd(&process->map_fd);
	auto_fd(&process->folder_fd);
	free(process);
}

static int send_name(const struct jit_files *files, const struct jit_process *process,
		     struct jit_name name, struct ptsight_error *error)
{
	char text[MAX_JIT_NAME_BYTES];
	snprintf(text, sizeof(text), "%.*s", (int)sizeof(text) - 1, name.text);
	struct record record = { RECORD_JIT_NAME,
				 process->pid,
				 process->pid,
				 MAX(name.time_ns, process->start_ns),
				 text,
				 .map = { name.start, name.end - name.start } };
	return sink_take(&files->next, &record, error);
}

/** Tells whether a file with @status was last written before the process @pid began. */
static bool is_older_than(const struct stat *status, uint32_t pid)
{
	uint64_t start_ns, written_ns = ns_of(status->st_mtim);
	return proc_start_time((pid_t)pid, &start_ns) &&
	       written_ns + FILE_CLOCK_TICK_NS + (monotonic_ns() - start_ns) <
		       clock_ns(CLOCK_REALTIME);
}

/**
 * Stores the status of the perf map, which it opens if need be, or returns false. Anybody can write
 * to /tmp, so only a file of the process's own user is taken, or of ours.
 */
static bool open_map(struct jit_process *process, struct stat *status)
{
	if (process->map_fd >= 0)
		return fstat(process->map_fd, status) == 0;
	AUTO(fd)
	int fd = openat(process->folder_fd, MAP_NAME(process),
			O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	if (fd < 0 || fstat(fd, status) < 0 || !S_ISREG(status->st_mode) ||
	    ns_of(status->st_mtim) == process->stale_ns)
		return false;
	process->user = proc_user((pid_t)process->pid, process->user);
	if (status->st_uid != process->user && status->st_uid != geteuid())
		return false;
	// Only a JIT that appends leaves an earlier process's names in place.
	if ((uint64_t)status->st_size < process->map_offset)
		process->map_offset = 0;
	process->map_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return process->map_fd >= 0;
}

/** Sends the whole lines of the perf map that end by @end, as named at @time_ns. */
static int read_map(const struct jit_files *files, struct jit_process *process, uint64_t end,
		    uint64_t time_ns, struct ptsight_error *error)
{
	while (process->map_offset < end) {
		char text[READ_BYTES + 1];
		ssize_t size =
			pread(process->map_fd, text, MIN(end - process->map_offset, READ_BYTES),
			      (off_t)process->map_offset);
		char *last = size > 0 ? memrchr(text, '\n', (size_t)size) : NULL;
		if (!last && size < READ_BYTES && !(size > 0 && end == UINT64_MAX))
			return 0; // the rest of that line is still to come
		size_t used = last ? (size_t)(last + 1 - text) : (size_t)size;
		text[used] = '\0';
		process->map_offset += used;
		struct text_file lines = { .next = (char *)text_start(text, used) };
		struct jit_name name = { .time_ns = time_ns };
		for (const char *line; (line = text_file_line(&lines));)
			if (jit_parse_line(line, &name))
				TRY(send_name(files, process, name, error));
	}
	return 0;
}

/** Takes one record of a jitdump file, of which @body is the rest as far as a name can reach. */
static int take_dump_record(const struct jit_files *files, struct jit_process *process,
			    const struct jitdump_record *record, struct cursor body,
			    struct ptsight_error *error)
{
	uint64_t now_ns = monotonic_ns();
	struct jit_name name = { .time_ns = process->dump_has_times && record->time
						    ? MIN(record->time, now_ns)
						    : now_ns };
	cursor_take(&body, record->kind == JITDUMP_CODE_MOVE ? sizeof(uint64_t) : 0); // from where
	name.start = cursor_u64(&body);
	name.end = name.start + cursor_u64(&body);
	uint64_t index = cursor_u64(&body);
	if (body.overrun || name.end <= name.start)
		return 0;
	struct map_entry *known = map_ensure(&process->dump_names, index);
	if (known && record->kind == JITDUMP_CODE_LOAD) {
		free(known->pointer);
		known->pointer = strndup((const char *)body.at, body.left);
	}
	if (!known || (!known->pointer && record->kind == JITDUMP_CODE_LOAD))
		return fail_no_memory(error);
	name.text = known->pointer;
	return name.text && *name.text ? send_name(files, process, name, error) : 0;
}

static int read_dump(const struct jit_files *files, struct jit_process *process,
		     struct ptsight_error *error)
{
	struct jitdump_header header;
	struct stat status;
	if (process->dump_fd < 0 || fstat(process->dump_fd, &status) < 0)
		return 0;
	if (!process->dump_offset) {
		if (pread(process->dump_fd, &header, sizeof(header), 0) != sizeof(header) ||
		    header.magic != JITDUMP_MAGIC || header.size < sizeof(header))
			return 0;
		process->dump_offset = header.size;
		process->dump_has_times = !(header.flags & JITDUMP_HAS_TSC);
	}
	const size_t prefix_bytes = offsetof(struct jitdump_record, pid);
	while (process->dump_offset + prefix_bytes <= (uint64_t)status.st_size) {
		uint8_t bytes[sizeof(struct jitdump_record) + 4 * sizeof(uint64_t) +
			      MAX_JIT_NAME_BYTES] = { 0 };
		struct jitdump_record record;
		ssize_t size =
			pread(process->dump_fd, bytes, sizeof(bytes), (off_t)process->dump_offset);
		memcpy(&record, bytes, sizeof(record));
		if (size < 0 || record.size < prefix_bytes ||
		    process->dump_offset + record.size > (uint64_t)status.st_size)
			return 0;
		process->dump_offset += record.size;
		struct cursor body = cursor_of(bytes, MIN((size_t)size, record.size));
		if (record.kind <= JITDUMP_CODE_MOVE && cursor_take(&body, sizeof(record)))
			TRY(take_dump_record(files, process, &record, body, error));
	}
	return 0;
}

/** Reads what is left of a program's names, as it ends. */
static int read_rest(const struct jit_files *files, struct jit_process *process, uint64_t time_ns,
		     struct ptsight_error *error)
{
	if (open_map(process, &(struct stat){ 0 }))
		TRY(read_map(files, process, UINT64_MAX, time_ns, error));
	return read_dump(files, process, error);
}

/** Reads what has been added, as of the last look. Where notes will tell, it waits for them. */
static int look(const struct jit_files *files, struct jit_process *process, bool is_poll,
		struct ptsight_error *error)
{
	struct stat status;
	uint64_t now_ns = monotonic_ns();
	if (process->has_notes && !is_poll)
		return read_dump(files, process, error);
	if (open_map(process, &status)) {
		TRY(read_map(files, process,
			     process->has_notes ? process->seen_bytes : (uint64_t)status.st_size,
			     process->seen_ns, error));
		process->seen_bytes = (uint64_t)status.st_size;
	}
	process->seen_ns = now_ns;
	return read_dump(files, process, error);
}

/** Opens @path as the process @pid has it; or as we do, if that is gone or keeps us out. */
static int open_as(uint32_t pid, const char *path, int flags)
{
	int fd = open(FORMATTED("/proc/%u/root%s", pid, path), flags | O_CLOEXEC);
	return fd >= 0 ? fd : open(path, flags | O_CLOEXEC);
}

/** Returns the process @pid, which is followed from now on, or NULL without memory. */
static struct jit_process *follow(struct jit_files *files, uint32_t pid, uint64_t time_ns)
{
	struct jit_process *process = map_get(&files->processes, pid);
	if (process || !(process = map_ensure_object(&files->processes, pid, sizeof(*process))))
		return process;
	*process = (struct jit_process){ pid,
					 namespace_own_id((pid_t)pid),
					 open_as(pid, "/tmp", O_PATH | O_DIRECTORY),
					 proc_user((pid_t)pid, geteuid()),
					 time_ns,
					 .map_fd = -1,
					 .dump_fd = -1 };
	struct stat status;
	if (fstatat(process->folder_fd, MAP_NAME(process), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
	    is_older_than(&status, pid)) {
		process->stale_ns = ns_of(status.st_mtim);
		process->map_offset = (uint64_t)status.st_size;
	}
	return process;
}

/** A JIT shows that it has a dump by mapping it as code. */
static int take_map(struct jit_files *files, const struct record *record,
		    struct ptsight_error *error)
{
	bool is_dump = fnmatch("jit-[0-9]*.dump", path_basename(record->text), 0) == 0;
	if (!is_dump &&
	    (!is_anonymous_path(record->text) || map_get(&files->processes, record->pid)))
		return 0;
	struct jit_process *process = follow(files, record->pid, record->time_ns);
	TRY_MEMORY(process, error);
	if (is_dump) {
		TRY(read_dump(files, process, error));
		close_dump(process);
		process->dump_fd = open_as(record->pid, record->text, O_RDONLY | O_NONBLOCK);
	}
	return look(files, process, false, error);
}

int jit_files_take(void *context, const struct record *record, struct ptsight_error *error)
{
	struct jit_files *files = context;
	struct jit_process *process = map_get(&files->processes, record->pid);
	if (record->kind == RECORD_END) {
		map_each(entry, &files->processes)
			TRY(read_rest(files, entry->pointer, monotonic_ns(), error));
	} else if (process && record->kind == RECORD_TRACE) {
		TRY(look(files, process, false, error)); // a live view cannot name code afterwards
	} else if (process && record->kind == RECORD_EXEC) {
		TRY(read_rest(files, process, record->time_ns - 1, error));
		close_dump(process);
		process->start_ns = record->time_ns;
	} else if (process && record->kind == RECORD_FORK && record->pid == record->tid) {
		map_remove(&files->processes, record->pid); // the id is another process's now
		process_free(files, process);
	}
	TRY(sink_take(&files->next, record, error));
	return record->kind == RECORD_MAP && record->pid != KERNEL_PID
		       ? take_map(files, record, error)
		       : 0;
}

int jit_files_note(struct jit_files *files, uint32_t pid, struct perf_map_note note,
		   struct ptsight_error *error)
{
	struct jit_process *process = follow(files, pid, note.time_ns);
	TRY_MEMORY(process, error);
	process->has_notes = true;
	if (note.is_opened) { // it may be emptied, or be a new file
		auto_fd(&process->map_fd);
		process->map_fd = -1;
		process->map_offset = MIN(process->map_offset, note.size);
		process->stale_ns = process->seen_bytes = 0;
	}
	return open_map(process, &(struct stat){ 0 })
		       ? read_map(files, process, note.size, note.time_ns, error)
		       : 0;
}

int jit_files_poll(struct jit_files *files, struct ptsight_error *error)
{
	if (!files->processes.count || monotonic_ns() < files->poll_ns + POLL_PERIOD_NS)
		return 0;
	files->poll_ns = monotonic_ns();
	AUTO(vector) VECTOR(struct jit_process *) dead = { 0 };
	map_each(entry, &files->processes) {
		struct jit_process *process = entry->pointer;
		TRY(process->was_dead ? read_rest(files, process, process->seen_ns, error)
				      : look(files, process, true, error));
		if (process->was_dead && !vector_push(&dead, process))
			return fail_no_memory(error);
		process->was_dead = proc_is_dead((pid_t)process->pid);
	}
	vector_each(process, &dead) {
		map_remove(&files->processes, (*process)->pid);
		process_free(files, *process);
	}
	return 0;
}

void jit_files_fini(struct jit_files *files)
{
	map_each(entry, &files->processes)
		process_free(files, entry->pointer);
	map_fini(&files->processes);
}
