// Reading /proc.
#include "record/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

FILE *proc_open(pid_t pid, const char *name)
{
	return fopen(FORMATTED("/proc/%d/%s", pid, name), "re");
}

const char *proc_status_field(pid_t tid, const char *name, char line[PROC_LINE_BYTES])
{
	AUTO(file) FILE *file = proc_open(tid, "status");
	size_t length = strlen(name);
	while (file && fgets(line, PROC_LINE_BYTES, file))
		if (strncmp(line, name, length) == 0 && line[length] == ':')
			return line + length + 1 + strspn(line + length + 1, " \t");
	return NULL;
}

int64_t status_number(pid_t tid, const char *name)
{
	char line[PROC_LINE_BYTES];
	const char *field = proc_status_field(tid, name, line);
	return field ? strtoll(field, NULL, 10) : -1;
}

const char *proc_name(pid_t tid, char name[PROC_NAME_BYTES])
{
	AUTO(file) FILE *comm = proc_open(tid, "comm");
	if (!comm || !fgets(name, PROC_NAME_BYTES, comm))
		*name = '\0';
	name[strcspn(name, "\n")] = '\0';
	return name;
}

const char *proc_program(pid_t tid, char path[PATH_MAX])
{
	ssize_t length = readlink(FORMATTED("/proc/%d/exe", tid), path, PATH_MAX - 1);
	path[MAX(length, 0)] = '\0';
	return path;
}

uid_t proc_user(pid_t tid, uid_t otherwise)
{
	struct stat status;
	return stat(FORMATTED("/proc/%d", tid), &status) == 0 ? status.st_uid : otherwise;
}

bool proc_is_dead(pid_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (fd < 0)
		return kill(pid, 0) < 0 && errno == ESRCH;
	bool dead = poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
	close(fd);
	return dead;
}

#define STAT_BYTES 1024
#define KERNEL_TASK_FLAGS 0x200010 // PF_KTHREAD and PF_IO_WORKER

/** Reads a small file of the thread's own into @text, and returns that; "" if it is gone. */
static const char *read_thread_file(pid_t tid, const char *name, char text[STAT_BYTES])
{
	AUTO(fd)
	int fd = open(FORMATTED("/proc/%d/task/%d/%s", tid, tid, name), O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, text, STAT_BYTES - 1);
	text[MAX(size, 0)] = '\0';
	return text;
}

/** Returns the field with this @number in proc_pid_stat(5), from the third on, or NULL. */
static const char *stat_field(pid_t tid, int number, char text[STAT_BYTES])
{
	const char *at = strrchr(read_thread_file(tid, "stat", text), ')');
	for (int field = 2; at && field < number; field++)
		at = strchr(at + 1, ' ');
	return at ? at + 1 : NULL;
}

bool proc_is_asleep(pid_t tid)
{
	char text[STAT_BYTES];
	const char *state = stat_field(tid, 3, text);
	return state && *state && strchr("SDTt", *state);
}

bool thread_is_kernels(pid_t tid)
{
	char text[STAT_BYTES];
	const char *flags = stat_field(tid, 9, text);
	return flags && strtoul(flags, NULL, 10) & KERNEL_TASK_FLAGS;
}

bool proc_start_time(pid_t tid, uint64_t *time_ns)
{
	char text[STAT_BYTES];
	const char *ticks = stat_field(tid, 22, text);
	if (!ticks)
		return false;
	// The kernel counts from the boot, with the time for which the machine was suspended.
	uint64_t now_ns = monotonic_ns(), suspended_ns = clock_ns(CLOCK_BOOTTIME) - now_ns;
	*time_ns = strtoull(ticks, NULL, 10) * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
	*time_ns -= MIN(*time_ns, suspended_ns);
	return true;
}

bool proc_queued_time(pid_t tid, uint64_t *time_ns)
{
	char text[STAT_BYTES];
	const char *second = strchr(read_thread_file(tid, "schedstat", text), ' ');
	*time_ns = second ? strtoull(second, NULL, 10) : 0;
	return second != NULL;
}

bool proc_list(pid_t pid, struct id_list *list)
{
	list->all.count = 0;
	AUTO(dir) DIR *folder = opendir(pid ? FORMATTED("/proc/%d/task", pid) : "/proc");
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
		if (id > 0 && !vector_push(&list->all, id))
			return false;
	}
	return true;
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

bool proc_maps_next_of_any(struct proc_maps *maps)
{
	while (maps->file && getline(&maps->line, &maps->capacity, maps->file) > 0) {
		char *at = maps->line;
		maps->start = strtoull(at, &at, 16);
		maps->end = strtoull(at + 1, &at, 16);
		const char *permissions = at + 1;
		if (strlen(at) < 6 || (int64_t)maps->start < 0)
			continue;
		maps->is_readable = permissions[0] == 'r';
		maps->is_writable = permissions[1] == 'w';
		maps->is_executable = permissions[2] == 'x';
		maps->is_shared = permissions[3] == 's';
		maps->file_offset = strtoull(permissions + 5, &at, 16);
		maps->inode = strtoull(at + 1 + strcspn(at + 1, " "), &at, 10); // after the device
		at += strcspn(at, "/[\n");
		unescape_path(at);
		maps->path = at;
		return true;
	}
	return false;
}

bool proc_maps_next(struct proc_maps *maps)
{
	while (proc_maps_next_of_any(maps))
		if (maps->is_executable)
			return true;
	return false;
}

void auto_proc_maps(struct proc_maps *maps)
{
	auto_file(&maps->file);
	free(maps->line);
}
