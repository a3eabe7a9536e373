// Records a command, and prints its hottest functions, each with its main callers.
//
//     cc library_profile.c $(pkg-config --cflags --libs ptsight) -o library_profile
//     ./library_profile gzip -k big.txt
#include <inttypes.h>
#include <ptsight/profile.h>
#include <ptsight/record.h>
#include <stdio.h>
#include <sys/wait.h>

#define TRACE "ptsight.data"
#define FUNCTIONS 10
#define CALLERS 3

static void print_count(uint64_t count)
{
	if (count == PTSIGHT_UNKNOWN)
		printf(" %12s", "?");
	else
		printf(" %12" PRIu64, count);
}

static int print_function(struct ptsight_profile *profile, uint32_t id, struct ptsight_error *error)
{
	struct ptsight_function function = { .size = sizeof(function) };
	if (ptsight_profile_get_function(profile, id, &function, error) < 0)
		return -1;
	printf("%7.2f%%", function.overhead);
	print_count(function.self_instructions);
	print_count(function.calls);
	printf("  %s (%s)\n", function.name, function.module);

	struct ptsight_edge edges[CALLERS];
	ssize_t count = ptsight_profile_get_edges(profile, PTSIGHT_ANY_FUNCTION, id, edges,
						  sizeof(*edges), CALLERS, error);
	for (ssize_t i = 0; i < count && i < CALLERS; i++)
		printf("%34" PRIu64 "    from %s\n", edges[i].calls, edges[i].caller);
	return count < 0 ? -1 : 0;
}

static int print_profile(struct ptsight_profile *profile, struct ptsight_error *error)
{
	struct ptsight_totals totals = { .size = sizeof(totals) };
	if (ptsight_profile_get_totals(profile, &totals, error) < 0)
		return -1;
	fputs(totals.warnings, stderr);
	printf("%8s %12s %12s  %s\n", "Overhead", "Instructions", "Calls", "Function");
	for (uint32_t id = 1; id <= totals.functions && id <= FUNCTIONS; id++)
		if (print_function(profile, id, error) < 0)
			return -1;
	printf("%8s", "Total");
	print_count(totals.instructions);
	print_count(totals.calls);
	printf("%s\n", totals.lower_bounds ? "  at least" : "");
	return 0;
}

int main(int argc, const char *argv[])
{
	if (argc < 2) {
		fprintf(stderr, "usage: %s PROGRAM [ARGUMENT]...\n", argv[0]);
		return 2;
	}
	struct ptsight_error error;
	struct ptsight_recording recording = { .size = sizeof(recording) };
	struct ptsight_profile *profile = NULL;
	int failed = ptsight_trace_record(TRACE, argv + 1, NULL, &recording, &error) < 0 ||
		     ptsight_profile_open(TRACE, NULL, &profile, &error) < 0 ||
		     print_profile(profile, &error) < 0;
	ptsight_profile_close(profile);

	fputs(recording.warnings, stderr);
	if (failed)
		fprintf(stderr, "%s\n", error.message);
	else if (WIFSIGNALED(recording.wait_status))
		fprintf(stderr, "%s was killed by signal %d\n", argv[1],
			WTERMSIG(recording.wait_status));
	return failed;
}
