// Telling the user's modules from the system's.
#include "render/export/choice.h"

#include "base/text.h"
#include "symbol/lines.h"

bool module_is_the_system_s(const struct module *module)
{
	// /usr/lib is also /usr/lib64 and /usr/libexec; [ starts the vdso and the kernel.
	static const char *const folders[] = { "/bin/",	     "/sbin/",	 "/lib/",
					       "/lib32/",    "/lib64/",	 "/usr/bin/",
					       "/usr/sbin/", "/usr/lib", "[" };
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (starts_with(module->path, folders[i]))
			return true;
	return false;
}

static int check_module(const struct modules *modules, struct module *module, bool needs_lines,
			struct ptsight_error *error)
{
	if (!module->image || !module->image->elf)
		return fail(error, ENOENT,
			    "there is no ELF file for %s; supply it with --symfs DIR or --elf FILE",
			    module->path);
	const struct lines *lines = needs_lines ? module_lines(modules, module) : NULL;
	if (needs_lines && !lines)
		return fail_no_memory(error);
	if (lines && lines_are_empty(lines))
		return fail(error, ENODATA, "%s has no source lines: %s", module->path,
			    lines_problem(lines) ? lines_problem(lines)
						 : "build it with -g, or install its debug file");
	return 0;
}

static bool is_named(const struct export_job *job, const struct module *module)
{
	vector_each(name, &job->display->modules.all)
		if (module_is_named(module, *name))
			return true;
	return false;
}

int choice_make(struct choice *choice, const struct export_job *job, bool needs_lines,
		struct ptsight_error *error)
{
	const struct modules *modules = job->summary->modules;
	int refusal = 0;
	vector_each(each, &modules->all) {
		struct module *module = *each;
		if (job->display->modules.all.count
			    ? !is_named(job, module)
			    : module->jit_pid || module_is_the_system_s(module))
			continue;
		int status = check_module(modules, module, needs_lines, error);
		if (status == -ENOMEM || (status && job->display->modules.all.count))
			return status;
		if (status)
			refusal = status;
		else if (!vector_push(&choice->modules, module))
			return fail_no_memory(error);
	}
	if (choice->modules.count || refusal)
		return choice->modules.count ? 0 : refusal;
	return fail(error, ENOENT, "%s; name a program or library with --module",
		    job->display->modules.all.count
			    ? "that module is no file"
			    : "only the system's own files ran in this trace");
}

const char *choice_names(const struct choice *choice, char *text, size_t size)
{
	*text = '\0';
	vector_each(module, &choice->modules)
		snprintf(text + strlen(text), size - strlen(text), "%s%s", *text ? ", " : "",
			 (*module)->name);
	return text;
}
