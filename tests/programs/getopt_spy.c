// Preloaded, it prints the long options that a program accepts, and ends it.
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

int getopt_long(int argc, char *const *argv, const char *shortopts, const struct option *longopts,
		int *longind)
{
	(void)argc, (void)argv, (void)shortopts, (void)longind;
	for (; longopts->name; longopts++)
		printf("--%s\n", longopts->name);
	fflush(stdout);
	_Exit(0);
}
