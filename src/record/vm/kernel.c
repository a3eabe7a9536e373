// Finding a kernel that has headers, and running its makefiles.
#include "record/vm/kernel.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/map.h"
#include "base/text.h"
#include "record/launch.h"

#define MODULES_FOLDER "/lib/modules"
#define IMAGE_PREFIX "vmlinuz-"
#define SYMBOLS "Module.symvers"
#define SHOWN_LINES 40

/** scripts/install-packages unpacks an image into the second, where no boot loader looks. */
static const char *const image_folders[] = { "/boot", "/usr/local/share/ptsight" };
static const char *const products[] = { "ptsight.ko", SYMBOLS };

static bool stat_in(const char *folder, const char *name, struct stat *status)
{
	return stat(FORMATTED("%s/%s", folder, name), status) == 0;
}

static bool find_headers(const char *release, char path[PATH_MAX])
{
	return realpath(FORMATTED(MODULES_FOLDER "/%s/build", release), path) &&
	       stat_in(path, SYMBOLS, &(struct stat){ 0 });
}

static bool find_image(const char *release, char path[PATH_MAX])
{
	for (size_t i = 0; i < ARRAY_SIZE(image_folders); i++) {
		snprintf(path, PATH_MAX, "%s/" IMAGE_PREFIX "%s", image_folders[i], release);
		if (access(path, R_OK) == 0)
			return true;
	}
	return false;
}

static int find_newest(struct kernel *kernel, struct ptsight_error *error)
{
	char newest[NAME_MAX + 1] = "", imageless[NAME_MAX + 1] = "";
	AUTO(dir) DIR *folder = opendir(MODULES_FOLDER);
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		if (!find_headers(entry->d_name, kernel->headers))
			continue;
		char *best = find_image(entry->d_name, kernel->image) ? newest : imageless;
		if (strverscmp(entry->d_name, best) > 0)
			snprintf(best, sizeof(newest), "%s", entry->d_name);
	}
	if (*newest && find_headers(newest, kernel->headers) && find_image(newest, kernel->image))
		return 0;
	if (*imageless)
		return fail(error, ENOPKG,
			    "there is no readable /boot/" IMAGE_PREFIX
			    "%s; install the package linux-image-%s, or name a copy with --kernel",
			    imageless, imageless);
	return fail(error, ENOPKG,
		    "no kernel has its headers here; on Debian, install the packages "
		    "linux-image-amd64 and linux-headers-amd64, or give --kernel and --headers");
}

int kernel_find(struct kernel *kernel, const char *image, const char *headers,
		struct ptsight_error *error)
{
	struct stat status;
	if (!image)
		return find_newest(kernel, error);
	if (!realpath(image, kernel->image) || access(image, R_OK) < 0 || stat(image, &status) < 0)
		return fail_errno(error, "cannot read the kernel %s", image);
	if (!S_ISREG(status.st_mode))
		return fail(error, EINVAL, "%s is not a file; give --kernel a vmlinuz", image);
	if (headers)
		return realpath(headers, kernel->headers) && stat_in(headers, SYMBOLS, &status)
			       ? 0
			       : fail(error, EINVAL,
				      "%s has no " SYMBOLS
				      "; give --headers a kernel's headers, or its built tree",
				      headers);
	const char *name = path_basename(kernel->image), *release = name + strlen(IMAGE_PREFIX);
	if (!starts_with(name, IMAGE_PREFIX))
		return fail(error, EINVAL, "the name of %s tells no release; add --headers", image);
	if (find_headers(release, kernel->headers))
		return 0;
	return fail(
		error, ENOPKG,
		"%s has no headers here; install the package linux-headers-%s, or give --headers",
		image, release);
}

static int run_make(const struct kernel *kernel, const struct work *work, const char *folder,
		    const char *what, struct ptsight_error *error)
{
	// BTF for a module would need the vmlinux, which the headers lack.
	char *argv[] = { "make",
			 "-s",
			 (char *)FORMATTED("-j%ld", MAX(sysconf(_SC_NPROCESSORS_ONLN), 1)),
			 "-C",
			 (char *)kernel->headers,
			 (char *)FORMATTED("M=%s", folder),
			 "CONFIG_DEBUG_INFO_BTF_MODULES=",
			 "modules",
			 NULL };
	unsetenv("MAKEFLAGS"); // of a make that runs ptsight
	AUTO(text_file) struct text_file output = { 0 };
	int status = work_run(work, argv, &output, error);
	if (status < 0)
		return add_remedy(error, "on Debian, install the package make");
	const char *line;
	for (int count = 0; count < SHOWN_LINES && (line = text_file_line(&output)); count++)
		send_warning(work->warnings, "  %s", line);
	return status ? fail(error, EINVAL, "cannot build %s against %s", what, kernel->headers)
		      : 0;
}

static bool is_source(const char *name)
{
	return strcmp(name, "Kbuild") == 0 ||
	       (fnmatch("*.[ch]", name, 0) == 0 && fnmatch("*.mod.c", name, 0) != 0);
}

/** Copies the sources in the support folder @name, and adds them to @hash in any order. */
static int copy_sources(const struct work *work, const char *name, uint64_t *hash,
			struct ptsight_error *error)
{
	char from[PATH_MAX];
	TRY(find_own_file(name, from, error));
	AUTO(dir) DIR *folder = opendir(from);
	if (!folder || mkdir(WORK_PATH(work, "%s", name), 0700) < 0)
		return fail_errno(error, "cannot copy %s to %s", from, work->folder);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (!is_source(entry->d_name))
			continue;
		AUTO(image) struct image *source = NULL;
		TRY(image_open(FORMATTED("%s/%s", from, entry->d_name), &source, error));
		*hash += hash_text(1, (const char *)source->bytes, source->size);
		TRY(save_file(WORK_PATH(work, "%s/%s", name, entry->d_name), source->bytes,
			      source->size, error));
	}
	return 0;
}

/** Stores how the names in the cache start for these sources and headers; false without a cache. */
static bool find_cache(const struct kernel *kernel, uint64_t hash, char prefix[PATH_MAX])
{
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	struct stat symbols;
	bool has_cache = cache && *cache == '/';
	if ((!has_cache && !home) || !stat_in(kernel->headers, SYMBOLS, &symbols))
		return false;
	hash = hash_mix(hash_text(hash, kernel->headers, strlen(kernel->headers)),
			(uint64_t)symbols.st_mtime);
	int length = snprintf(prefix, PATH_MAX, "%s%s/ptsight/%016lx-", has_cache ? cache : home,
			      has_cache ? "" : "/.cache", hash);
	for (char *slash = prefix; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(prefix, 0700);
	}
	return length < PATH_MAX;
}

static bool copy_products(const char *from_prefix, const char *to_prefix)
{
	struct ptsight_error ignored;
	for (size_t i = 0; i < ARRAY_SIZE(products); i++)
		if (copy_file(FORMATTED("%s%s", from_prefix, products[i]),
			      FORMATTED("%s%s", to_prefix, products[i]), &ignored) < 0)
			return false;
	return true;
}

int kernel_build_own_module(const struct kernel *kernel, const struct work *work,
			    struct ptsight_error *error)
{
	static const char *const folders[] = { "kernel", "kernel/ptsight", "kernel/trace" };
	uint64_t hash = 0;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		TRY(copy_sources(work, folders[i], &hash, error));
	char cache[PATH_MAX];
	bool has_cache = find_cache(kernel, hash, cache);
	if (has_cache && copy_products(cache, WORK_PATH(work, "kernel/")))
		return 0;
	send_warning(work->warnings, "building ptsight.ko against %s", kernel->headers);
	if (run_make(kernel, work, WORK_PATH(work, "kernel"), "ptsight.ko", error) < 0)
		return error->code == -EINVAL ? add_remedy(error, "it is tested with Linux 6.1 and "
								  "6.12, as in Debian 12 and 13")
					      : error_code(error);
	if (has_cache)
		copy_products(WORK_PATH(work, "kernel/"), cache);
	return 0;
}

int kernel_build_module(const struct kernel *kernel, const struct work *work, const char *source,
			char path[PATH_MAX], struct ptsight_error *error)
{
	const char *name = path_basename(source);
	int stem = (int)(strlen(name) - strlen(".c"));
	char real[PATH_MAX];
	if (!realpath(source, real))
		return fail_errno(error, "cannot read %s", source);
	if (!is_plain_path(name))
		return fail(error, EINVAL, "%s is no name for a module; use letters, digits and _",
			    name);
	const char *folder = WORK_PATH(work, "module-%s", name);
	if (mkdir(folder, 0700) < 0)
		return fail(error, EEXIST, "two modules are called %s; rename one", name);
	TRY(copy_file(real, WORK_PATH(work, "module-%s/%s", name, name), error));
	// Its own headers are reached through a link, as make cannot take every path.
	strrchr(real, '/')[1] = '\0';
	if (symlink(real, WORK_PATH(work, "module-%s/origin", name)) < 0)
		return fail_errno(error, "cannot write in %s", folder);
	const char *rules = FORMATTED(
		"obj-m := %.*s.o\n"
		"ccflags-y := -I$(src)/origin -I$(src)/../kernel -fmacro-prefix-map=$(src)/=\n"
		"KBUILD_EXTRA_SYMBOLS := $(src)/../kernel/" SYMBOLS "\n",
		stem, name);
	TRY(save_file(WORK_PATH(work, "module-%s/Kbuild", name), rules, strlen(rules), error));
	snprintf(path, PATH_MAX, "%s/module-%s/%.*s.ko", work->folder, name, stem, name);
	return run_make(kernel, work, folder, source, error);
}
