// Finding QEMU and the plugin, and putting them before the program.
#include "record/qemu/command.h"

#include "base/io.h"
#include "record/answer.h"
#include "record/launch.h"
#include "record/qemu/wire.h"

int qemu_check_installed(const char *name, struct ptsight_error *error)
{
	char path[PATH_MAX];
	if (child_find_program(name, path, error) == 0)
		return 0;
	return fail(error, ENOPKG, "%s is not on the PATH; on Debian, install the package %s", name,
		    strcmp(name, USER_QEMU) == 0 ? "qemu-user" : "qemu-system-x86");
}

static bool is_for_systems(const char *qemu)
{
	return strcmp(path_basename(qemu), SYSTEM_QEMU) == 0;
}

bool qemu_is_at_least(char *qemu, const char *release)
{
	char text[ANSWER_BYTES];
	const char *version = strpbrk(program_answer(qemu, "--version", text), "123456789");
	return version && strverscmp(version, release) >= 0;
}

/** QEMU 8.2 changed what an address means, and not the version of its interface. */
static bool tells_physical_addresses(char *qemu)
{
	return is_for_systems(qemu) && qemu_is_at_least(qemu, "8.2");
}

static int check_takes_plugins(char *qemu, struct ptsight_error *error)
{
	char text[ANSWER_BYTES];
	if (is_for_systems(qemu) || !*program_answer(qemu, "-h", text) || strstr(text, "-plugin"))
		return 0;
	return fail(
		error, ENOTSUP,
		"%s was built without plugins, as Debian 13's is, so it cannot record; use ptsight "
		"vm, or --backend events",
		qemu);
}

static int make_plugin_option(struct qemu_command *command, char *qemu, bool counts_instructions,
			      int pipe_fd, struct ptsight_error *error)
{
	char path[PATH_MAX];
	size_t size;
	TRY(find_own_file(PLUGIN_NAME, path, error));
	FILE *out = open_memstream(&command->plugin_option, &size);
	TRY_MEMORY(out, error);
	fputs("file=", out);
	for (const char *at = path; *at; at++)
		fprintf(out, *at == ',' ? "%c," : "%c", *at);
	fprintf(out, "," PLUGIN_PIPE "/proc/%d/fd/%d%s%s", getpid(), pipe_fd,
		counts_instructions ? "," PLUGIN_COUNTS : "",
		tells_physical_addresses(qemu) ? "," PLUGIN_HOLE : "");
	return fclose(out) == 0 ? 0 : fail_no_memory(error);
}

static int check_emulatable(const char *name, const char *path, struct ptsight_error *error)
{
	AUTO(image) struct image *image = NULL;
	if (image_open(path, &image, error) == 0 && image->elf)
		return 0;
	return fail(error, ENOEXEC,
		    "cannot run %s under " USER_QEMU
		    ", which takes only an x86-64 ELF file; for a script, use ptsight vm",
		    name);
}

static bool is_qemu(const char *program)
{
	const char *name = path_basename(program);
	return strcmp(name, USER_QEMU) == 0 || strcmp(name, SYSTEM_QEMU) == 0;
}

static bool add_words(struct qemu_command *command, char *const *words)
{
	while (*words && vector_push(&command->argv, *words))
		words++;
	return !*words;
}

int qemu_command_init(struct qemu_command *command, const struct recorder_options *options,
		      int pipe_fd, struct ptsight_error *error)
{
	char *name = options->argv[0], *qemu = is_qemu(name) ? name : USER_QEMU;
	if (!strchr(qemu, '/'))
		TRY(qemu_check_installed(qemu, error));
	TRY(child_find_program(name, command->program, error));
	if (qemu != name)
		TRY(check_emulatable(name, command->program, error));
	TRY(check_takes_plugins(qemu, error));
	TRY(make_plugin_option(command, qemu, options->counts_instructions, pipe_fd, error));

	bool is_whole =
		add_words(command, (char *[]){ qemu, "-plugin", command->plugin_option, NULL }) &&
		(qemu == name ||
		 add_words(command, (char *[]){ "-0", name, command->program, NULL })) &&
		add_words(command, options->argv + 1) && vector_push(&command->argv, NULL);
	return is_whole ? 0 : fail_no_memory(error);
}

void qemu_command_fini(struct qemu_command *command)
{
	vector_fini(&command->argv);
	free(command->plugin_option);
}
