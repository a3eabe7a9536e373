// Does what each letter of its argument, or else of its input, says, and then prints that letter.
#include "case.h"
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

REAL void begin(void)
{
	sink++;
}

REAL void end(void)
{
	sink += 2;
}

REAL void *in_thread(void *function)
{
	((void (*)(void))function)();
	return 0;
}

REAL void *stay(void *unused)
{
	pause();
	return unused;
}

static void obey(int letter)
{
	pthread_t thread;
	if (letter == 'b')
		begin();
	if (letter == 'e')
		end();
	if ((letter == 'B' || letter == 'E') &&
	    !pthread_create(&thread, 0, in_thread, letter == 'B' ? begin : end))
		pthread_join(thread, 0);
	if (letter == 't')
		pthread_create(&thread, 0, stay, 0);
	if (letter == 'f' && !fork()) {
		begin();
		_exit(0);
	}
	if (letter == 'f')
		wait(0);
	if (letter == 'p')
		sink += getppid();
	if (letter == 'l')
		dlopen("./plugin.so", RTLD_NOW);
	if (letter == 'c')
		in_thread(dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged"));
	if (letter == 'q')
		for (int i = 0; i < 300; i++)
			getuid();
	if (letter == 'x')
		abort();
	printf("%c\n", letter);
	fflush(stdout);
}

int main(int argc, char **argv)
{
	for (const char *at = argc > 1 ? argv[1] : ""; *at; at++)
		obey(*at);
	for (int letter; argc == 1 && (letter = getchar()) != EOF;)
		obey(letter);
	return 0;
}
