// Making, moving and removing the kernel's folder.
#include "perfdata/kernel_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "perfdata/record.h"

int kernel_folder_create(const char *folder, const char *name, struct ptsight_error *error)
{
	if (mkdir(folder, 0700) < 0 && errno != EEXIST)
		return fail_errno(error, "cannot create %s", folder);
	const char *path = FORMATTED("%s/%s", folder, name);
	// It shows where the kernel lies, which is a secret, so no older file's mode will do.
	unlink(path);
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return fd < 0 ? fail_errno(error, "cannot create %s", path) : fd;
}

Elf64_Ehdr kernel_core_header(uint16_t segments)
{
	return (Elf64_Ehdr){
		{ ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT },
		ET_CORE,
		EM_X86_64,
		EV_CURRENT,
		.e_phoff = sizeof(Elf64_Ehdr),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = segments,
	};
}

void kernel_folder_remove(const char *folder)
{
	AUTO(fd) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	static const char *const names[] = { "kcore", "kallsyms", "modules" };
	for (size_t i = 0; fd >= 0 && i < ARRAY_SIZE(names); i++)
		unlinkat(fd, names[i], 0);
	rmdir(folder);
}

bool kernel_folder_move(const char *from, const char *to)
{
	const char *source = FORMATTED("%s" KERNEL_FOLDER_SUFFIX, from);
	const char *target = FORMATTED("%s" KERNEL_FOLDER_SUFFIX, to);
	if (access(FORMATTED("%s/kallsyms", source), F_OK) < 0)
		return false;
	kernel_folder_remove(target);
	return rename(source, target) == 0;
}
