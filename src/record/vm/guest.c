// The host's files keep their paths in the guest, so that a program finds them as it would here.
#include "record/vm/guest.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/io.h"
#include "record/launch.h"
#include "record/vm/archive.h"

#define LOADER_CACHE "/etc/ld.so.cache"
#define MAX_FIRST_LINE_BYTES 256 // of a script, as in the kernel
#define MAX_INTERPRETERS 4

/** Adds the file that a line of ldd's names, as in "libc.so.6 => /lib/libc.so.6 (0x7f00)". */
static int add_library(struct archive *archive, const char *program, char *line,
		       struct ptsight_error *error)
{
	char *arrow = strstr(line, " => "), *path = arrow ? arrow + strlen(" => ") : line;
	if (arrow && strcmp(path, "not found") == 0)
		return fail(error, ENOPKG,
			    "%s needs %.*s, which is not found; add its folder to LD_LIBRARY_PATH",
			    program, (int)(arrow - line), line);
	char *address = strrchr(path, '(');
	if (!address || address == path || strncmp(address - 1, " (0x", 4) != 0)
		return 0;
	address[-1] = '\0';
	// The vdso is no file.
	return access(path, F_OK) == 0 ? archive_mirror(archive, path, false, error) : 0;
}

static int add_libraries(struct archive *archive, const struct work *work, const char *program,
			 struct ptsight_error *error)
{
	AUTO(text_file) struct text_file output = { 0 };
	AUTO(free) char *path = realpath(program, NULL);
	if (!path)
		return fail_errno(error, "cannot read %s", program);
	// For a static program it fails, and lists nothing.
	if (work_run(work, (char *[]){ "ldd", path, NULL }, &output, error) < 0)
		return add_remedy(error, "on Debian, install the package libc-bin");
	for (char *line; (line = text_file_line(&output));)
		TRY(add_library(archive, program, line, error));
	return 0;
}

/** Adds @path, and the libraries or the interpreter that it needs if it is code. */
static int add_with_needs(struct archive *archive, const struct work *work, const char *path,
			  int interpreters, struct ptsight_error *error)
{
	char head[MAX_FIRST_LINE_BYTES + 1] = "", *rest;
	TRY(archive_mirror(archive, path, true, error));
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read_fully(fd, head, MAX_FIRST_LINE_BYTES) < 0)
		return 0; // a folder
	if (memcmp(head, ELFMAG, SELFMAG) == 0)
		return add_libraries(archive, work, path, error);
	const char *interpreter =
		strncmp(head, "#!", 2) ? NULL : strtok_r(head + 2, " \t\n", &rest);
	if (!interpreter || interpreters == MAX_INTERPRETERS || access(path, X_OK) < 0)
		return 0;
	if (add_with_needs(archive, work, interpreter, interpreters + 1, error) < 0)
		return add_context(error, "the interpreter of %s", path);

	char found[PATH_MAX];
	const char *name =
		strcmp(path_basename(interpreter), "env") ? NULL : strtok_r(NULL, " \t\n", &rest);
	return name && child_search_path(name, found, error) == 0
		       ? add_with_needs(archive, work, found, interpreters + 1, error)
		       : 0;
}

static int add_system(struct archive *archive, const struct work *work, struct ptsight_error *error)
{
	char busybox[PATH_MAX], init[PATH_MAX];
	if (child_find_program("busybox", busybox, error) < 0)
		return fail(error, ENOPKG,
			    "busybox is not on the PATH; on Debian, install the package "
			    "busybox-static");
	TRY(find_own_file("qemu/init", init, error));
	TRY(archive_add(archive, GUEST_FOLDER, S_IFDIR | 0755, NULL, 0, error));
	TRY(archive_add_file(archive, GUEST_FOLDER "/init", init, error));
	TRY(archive_add_file(archive, GUEST_FOLDER "/busybox", busybox, error));
	TRY(add_libraries(archive, work, busybox, error));
	if (access(LOADER_CACHE, R_OK) == 0)
		TRY(archive_mirror(archive, LOADER_CACHE, false, error));
	TRY(archive_mirror(archive, "/bin", false, error));
	return archive_mirror(archive, ".", false, error);
}

/** init loads the modules in the order of their folders' names. */
static int add_module(struct archive *archive, size_t number, const char *path,
		      struct ptsight_error *error)
{
	const char *folder = FORMATTED(GUEST_FOLDER "/modules/%04zu", number);
	TRY(archive_add(archive, folder, S_IFDIR | 0755, NULL, 0, error));
	return archive_add_file(archive, FORMATTED("%s/%.255s", folder, path_basename(path)), path,
				error);
}

static int add_modules(struct archive *archive, const struct job *job, const struct kernel *kernel,
		       const struct work *work, struct ptsight_error *error)
{
	TRY(kernel_build_own_module(kernel, work, error));
	TRY(archive_add(archive, GUEST_FOLDER "/modules", S_IFDIR | 0755, NULL, 0, error));
	TRY(add_module(archive, 0, WORK_PATH(work, OWN_MODULE), error));
	for (size_t i = 0; i < job->modules.count; i++) {
		const char *path = job->modules.items[i];
		char built[PATH_MAX];
		bool is_source = fnmatch("*.c", path, 0) == 0;
		if (is_source)
			TRY(kernel_build_module(kernel, work, path, built, error));
		TRY(add_module(archive, i + 1, is_source ? built : path, error));
	}
	return 0;
}

/** Writes @before, and then @text as one word of the shell's, whatever it holds. */
static void put_word(FILE *out, const char *before, const char *text)
{
	fprintf(out, "%s'", before);
	for (; *text; text++)
		fprintf(out, *text == '\'' ? "'\\%c'" : "%c", *text);
	fputc('\'', out);
}

static void put_job(FILE *out, const struct job *job, const char *folder)
{
	const char *libraries = getenv("LD_LIBRARY_PATH");
	put_word(out, "events=", job->events.count ? "" : DEFAULT_EVENTS);
	for (size_t i = 0; i < job->events.count; i++)
		put_word(out, i ? "," : "", job->events.items[i]);
	put_word(out, "\nfolder=", folder);
	put_word(out, "\nprogram=", job->program);
	put_word(out, "\nname=", job->argv[0]);
	put_word(out, "\nexport PATH=", getenv("PATH") ?: "/usr/bin");
	fputs(":/bin", out);
	if (libraries)
		put_word(out, "\nexport LD_LIBRARY_PATH=", libraries);
	fputs("\nset --", out);
	for (char *const *word = job->argv + 1; *word; word++)
		put_word(out, " ", *word);
	fputc('\n', out);
}

static int add_job(struct archive *archive, const struct job *job, struct ptsight_error *error)
{
	AUTO(free) char *folder = getcwd(NULL, 0);
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = folder ? open_memstream(&text, &size) : NULL;
	TRY_MEMORY(out, error);
	put_job(out, job, folder);
	if (fclose(out) != 0)
		return fail_no_memory(error);
	return archive_add(archive, GUEST_FOLDER "/job", S_IFREG | 0644, text, size, error);
}

int guest_build(const struct job *job, const struct kernel *kernel, const struct work *work,
		uint64_t *size, struct ptsight_error *error)
{
	const char *path = WORK_PATH(work, INITRAMFS);
	AUTO(archive) struct archive archive = { 0 };
	TRY(archive_open(&archive, path, error));
	TRY(add_system(&archive, work, error));
	TRY(add_with_needs(&archive, work, job->program, 0, error));
	vector_each(file, &job->files)
		TRY(add_with_needs(&archive, work, *file, 0, error));
	TRY(add_modules(&archive, job, kernel, work, error));
	TRY(add_job(&archive, job, error));
	TRY(archive_finish(&archive, error));
	*size = archive.size;
	return 0;
}
