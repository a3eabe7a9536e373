// A JIT that names its code in a perf map or a jitdump file. It runs "first" 100 times, and then at
// the same address "second" 30 times.
//
// usage: jit map|append|same|late|removed|rewritten|renamed|fork|dump|none [wait]
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static const char *how;
static char *code;
static FILE *names;

static int is(const char *word)
{
	return strcmp(how, word) == 0;
}

static void put(uint64_t value, size_t size)
{
	fwrite(&value, size, 1, names);
}

static void open_names(char path[64])
{
	snprintf(path, 64, is("dump") ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
	names = fopen(path, is("append") ? "a" : "w+");
	if (!is("dump"))
		return;
	put(0x4a695444, 4), put(1, 4), put(40, 4), put(62, 8), put(getpid(), 4), put(0, 8),
		put(0, 8);
	fflush(names);
	(void)mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(names), 0);
}

/** A jitdump's records stay in the buffer to the end, as V8's may. */
static void start_record(int kind, size_t size, const char *at)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	put(kind, 4), put(32 + size, 4), put(now.tv_sec * 1000000000ul + now.tv_nsec, 8);
	put(getpid(), 4), put(getpid(), 4), put((uintptr_t)at, 8);
}

static void give_name(const char *name, int index)
{
	if (is("dump")) {
		start_record(0, 24 + strlen(name) + 1 + 3, code);
		put((uintptr_t)code, 8), put(3, 8), put(index, 8);
		fwrite(name, strlen(name) + 1, 1, names), fwrite(code, 3, 1, names);
	} else if (names) {
		fprintf(names, "%lx 3 %s\n", (long)code, name);
		fflush(names);
	}
}

static void run(const char *at, int count)
{
	while (count--)
		((void (*)(void))at)();
}

int main(int argc, char **argv)
{
	char path[64], other[80];
	how = argv[1];
	printf("%d\n", getpid());
	fflush(stdout);
	if (argc > 2)
		getchar();
	code = mmap((void *)0x10000000, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	strcpy(code, "\x90\x90\xc3");
	if (is("late"))
		run(code, 100);
	if (!is("none"))
		open_names(path);
	give_name("first", 1);
	if (is("late"))
		return 0;
	run(code, 100);

	if (is("fork") && fork())
		return wait(NULL) < 0;
	if (is("fork"))
		run(code, 5), open_names(path), printf("%d\n", getpid());
	if (is("rewritten"))
		fclose(names), open_names(path);
	if (is("renamed"))
		snprintf(other, sizeof(other), "%s.new", path), names = fopen(other, "w");
	memcpy(code, is("same") ? "\x90\x90\xc3" : "\x66\x90\xc3", 3);
	give_name("JS:second app.js:1:14", 2);
	if (is("renamed"))
		rename(other, path);
	run(code, 30);
	if (is("dump")) {
		memcpy(code + 512, code, 3);
		start_record(1, 32, code + 512);
		put((uintptr_t)code, 8), put((uintptr_t)code + 512, 8), put(3, 8), put(2, 8);
		run(code + 512, 7);
	}
	return is("removed") ? unlink(path) : 0;
}
