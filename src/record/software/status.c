// The reasons not to join a process.
#include "record/software/status.h"

#include <elf.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/text.h"
#include "image/image.h"
#include "record/mapped_file.h"
#include "record/shared_memory.h"
#include "record/software/notes.h"
#include "record/software/tracee.h"

#define HAS_ENDED "it has ended already; name a process that runs"
#define NEEDED_ADDRESS_SPACE (12ul << 30)
#define NEEDED_DATA (3ul << 30)

bool thread_has_ended(pid_t tid)
{
	char line[PROC_LINE_BYTES];
	const char *state = proc_status_field(tid, "State", line);
	return !state || *state == 'Z' || *state == 'X';
}

static int ptrace_scope(void)
{
	AUTO(file) FILE *file = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");
	int digit = file ? fgetc(file) : EOF;
	return digit == EOF ? 0 : digit - '0';
}

int status_explain_refusal(pid_t tid, struct ptsight_error *error)
{
	char name[PROC_NAME_BYTES];
	pid_t tracer = (pid_t)status_number(tid, "TracerPid");
	int64_t user = status_number(tid, "Uid");
	int scope = ptrace_scope();
	if (thread_has_ended(tid))
		return fail(error, ESRCH, HAS_ENDED);
	if (tracer > 0)
		return fail(error, EBUSY,
			    "it is under a debugger or tracer already (%s, process %d); "
			    "detach that first",
			    proc_name(tracer, name), tracer);
	if (scope >= 3)
		return fail(error, EPERM,
			    "kernel.yama.ptrace_scope is %d, which forbids ptrace until the next "
			    "boot; use Intel PT hardware, or boot with a lower value",
			    scope);
	if (geteuid() != 0 && user != geteuid())
		return fail(error, EPERM,
			    "it belongs to user %" PRId64 "; run as that user, or as root", user);
	if (geteuid() != 0 && scope > 0)
		return fail(error, EPERM,
			    "kernel.yama.ptrace_scope is %d; run as root, or allow it with: "
			    "sudo sysctl kernel.yama.ptrace_scope=0",
			    scope);
	return fail(error, EPERM,
		    "the kernel does not permit ptrace of it; run as root, which a process that is "
		    "not dumpable needs, and in a container add CAP_SYS_PTRACE");
}

bool status_is_confined(pid_t tid)
{
	int64_t mode = status_number(tid, "Seccomp");
	return mode > 0 && (mode != status_number(getpid(), "Seccomp") ||
			    status_number(tid, "Seccomp_filters") <= 0 ||
			    status_number(tid, "Seccomp_filters") !=
				    status_number(getpid(), "Seccomp_filters"));
}

static bool has_room(pid_t tid, enum __rlimit_resource resource, const char *used, uint64_t needed)
{
	struct rlimit limit;
	return prlimit(tid, resource, NULL, &limit) < 0 ||
	       limit.rlim_cur >= (uint64_t)status_number(tid, used) * 1024 + needed;
}

static bool is_32_bit(pid_t tid)
{
	unsigned char identity[EI_NIDENT];
	AUTO(file) FILE *file = proc_open(tid, "exe");
	return file && fread(identity, sizeof(identity), 1, file) == 1 &&
	       identity[EI_CLASS] == ELFCLASS32;
}

enum occupation {
	FREE,
	ABANDONED,
	TAKEN,
};

static enum occupation find_recorder(pid_t tid, int memory)
{
	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(tid);
	while (proc_maps_next_of_any(&maps)) {
		uint8_t head[offsetof(struct shmem, files)];
		if ((!starts_with(maps.path, "/SYSV00000000 ") &&
		     !starts_with(maps.path, "/memfd:" SHARED_FILE_NAME " ")) ||
		    !memory_read(memory, maps.start, head, sizeof(head)) ||
		    load_u64(head) != SHMEM_MAGIC)
			continue;
		bool is_gone =
			load_u32(head + offsetof(struct shmem, closed)) ||
			load_u32(head + offsetof(struct shmem, recorder_futex)) & FUTEX_OWNER_DIED;
		return is_gone ? ABANDONED : TAKEN;
	}
	return FREE;
}

static int check_code(pid_t tid, struct ptsight_error *error)
{
	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(tid);
	while (proc_maps_next(&maps)) {
		// With rseq off, as it is while attached, such code would retry for as long.
		struct ptsight_error ignored;
		struct mapped_file file;
		AUTO(image) struct image *image = NULL;
		if (mapped_file_find(tid, &maps, &file) &&
		    image_open(file.source, &image, &ignored) == 0 && image->elf &&
		    image_section(image, "__rseq_cs"))
			return fail(error, ENOTSUP,
				    "%s has restartable sequences, which cannot run translated; "
				    "start the program under ptsight, where it does without them",
				    maps.path);
	}
	return 0;
}

static int check_thread(pid_t tid, struct ptsight_error *error)
{
	char line[PROC_LINE_BYTES];
	AUTO(fd) int memory = memory_open(tid);
	pid_t tracer = (pid_t)status_number(tid, "TracerPid");
	if (memory < 0 || (tracer > 0 && tracer != gettid()))
		return status_explain_refusal(tid, error);
	if (is_32_bit(tid))
		return fail(error, ENOTSUP, NOT_64_BIT);
	enum occupation occupation = find_recorder(tid, memory);
	if (occupation == TAKEN)
		return fail(error, EBUSY, "ptsight traces it already; end that recording first");
	const char *features = proc_status_field(tid, "x86_Thread_features", line);
	if (features && strstr(features, "shstk"))
		return fail(error, ENOTSUP,
			    "it has a shadow stack, which translated code cannot keep; start the "
			    "program under ptsight, where it does without");
	if (!has_room(tid, RLIMIT_AS, "VmSize", NEEDED_ADDRESS_SPACE) ||
	    !has_room(tid, RLIMIT_DATA, "VmData", NEEDED_DATA))
		return fail(error, ENOMEM,
			    "its memory limits leave no room for the recorder; lift them with: "
			    "prlimit --pid %d --as=unlimited --data=unlimited",
			    tid);
	TRY(check_code(tid, error));
	return occupation == ABANDONED;
}

int status_check_process(pid_t pid, struct ptsight_error *error)
{
	int64_t process = status_number(pid, "Tgid");
	if (process < 0)
		return fail(error, ESRCH, "there is no such process; find its id with ps or pgrep");
	if (process != pid)
		return fail(error, EINVAL,
			    "that is the id of one of the threads of process %" PRId64
			    "; use -p %" PRId64,
			    process, process);
	if (pid == getpid())
		return fail(error, EINVAL, "that is ptsight itself; name another process");
	if (thread_is_kernels(pid))
		return fail(error, ENOTSUP,
			    "it is a kernel thread, which only Intel PT hardware can trace; "
			    "name a user process");

	// Once the main thread has ended, only the others show the process's memory.
	AUTO(vector) struct id_list threads = { 0 };
	pid_t living = 0;
	TRY_MEMORY(proc_list(pid, &threads), error);
	vector_each(tid, &threads.all)
		if (!living && !thread_has_ended(*tid) && !thread_is_kernels(*tid))
			living = *tid;
	if (!living)
		return fail(error, ESRCH, HAS_ENDED);
	int status = check_thread(living, error);
	// A thread that ends while it is looked at seems to refuse; the joining finds out the rest.
	return status < 0 && living != pid && thread_has_ended(living) ? 0 : status;
}
