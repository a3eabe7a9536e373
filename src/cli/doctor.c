// ptsight doctor: what this machine can record, and how to allow more.
#include "base/text.h"
#include "cli/cli.h"
#include "record/hardware/hardware.h"
#include "record/hardware/intel_pt.h"
#include "record/hardware/lbr.h"
#include "record/hardware/refusal.h"
#include "trace/taken.h"

#define JSON_FORMAT 1
#define MAX_ADVICE 6

static const struct option_row rows[] = {
	{ .text = "usage: ptsight doctor [--json]\n"
		  "\n"
		  "Tells what this machine can record with, which back end would run, and the\n"
		  "commands that would allow more. It changes nothing.\n"
		  "\n" },
	{ "--json", 'j', "For scripts" },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight doctor\n" },
	{ 0 },
};

static const struct {
	const char *name; // of its file in caps/
	const char *meaning;
	bool is_mask;
} capabilities[] = {
	{ "psb_cyc", "cycle counts" },
	{ "mtc", "MTC timing" },
	{ "ip_filtering", "address filters" },
	{ "cr3_filtering", "CR3 filter" },
	{ "ptwrite", "PTWRITE" },
	{ "power_event_trace", "power events" },
	{ "event_trace", "event trace" },
	{ "tnt_disable", "TNT can be off" },
	{ "topa_multiple_entries", "chained buffers" },
	{ "mtc_periods", "mtc_period", true },
	{ "cycle_thresholds", "cyc_thresh", true },
	{ "psb_periods", "psb_period", true },
};

struct verdict {
	bool is_present, works;
	struct ptsight_error problem;
	struct ring_offer rings;
};

struct diagnosis {
	struct processor processor;
	struct permissions permissions;
	uint64_t lock_limit;
	struct intel_pt unit;
	struct lbr stacks;
	struct verdict pt, lbr;
	bool takes_pt;			// --backend auto
	struct ptsight_error objection; // if not
	struct advice {
		const char *gain;
		char command[96];
	} advice[MAX_ADVICE];
	size_t advice_count;
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	(void)option, (void)value, (void)error;
	*(bool *)context = true;
	return 0;
}

#define ADVISE(found, what, ...)                                                    \
	do {                                                                        \
		struct advice *advice_ = &(found)->advice[(found)->advice_count++]; \
		advice_->gain = what;                                               \
		snprintf(advice_->command, sizeof(advice_->command), __VA_ARGS__);  \
	} while (0)

static void advise(struct diagnosis *found)
{
	static const char *const gains[] = { "trace every process (-a)",
					     "trace the kernel (--kernel)",
					     "use the hardware at all" };
	const struct permissions *has = &found->permissions;
	const struct verdict *best = found->pt.is_present ? &found->pt : &found->lbr;
	for (int level = ARRAY_SIZE(gains) - 1; level >= 0; level--)
		if (best->is_present && !has->is_monitor && has->paranoid > level)
			ADVISE(found, gains[level], PARANOID_COMMAND, level);
	if (best->rings.bytes < best->rings.wanted_bytes && found->lock_limit != NO_LIMIT)
		ADVISE(found, "have rings of the full size", MLOCK_COMMAND,
		       best->rings.wanted_lock_bytes >> 10);
	// At 3 it cannot be lowered until the next boot.
	if (has->ptrace_scope > 0 && has->ptrace_scope < 3 && geteuid() != 0)
		ADVISE(found,
		       has->ptrace_scope == 1 ? "join a process (-p) with the software recorder"
					      : "use the software recorder",
		       "sudo sysctl kernel.yama.ptrace_scope=0");
}

static void examine(struct diagnosis *found)
{
	struct ptsight_error ignored;
	AUTO(vector) struct cpu_list online = { 0 };
	AUTO(vector) struct cpu_list with_stacks = { 0 };
	machine_add_cpus(ONLINE_CPUS, 0, &online, &ignored);
	found->processor = machine_processor();
	found->permissions = machine_permissions();
	found->lock_limit = permissions_lock_limit(&found->permissions, online.all.count);

	found->pt.is_present = intel_pt_find(&found->unit, &ignored) == 0;
	found->pt.works = hardware_probe(BACKEND_PT, &found->pt.rings, &found->pt.problem) == 0;
	found->lbr.is_present = lbr_find(&found->stacks, &with_stacks, &ignored) == 0;
	found->lbr.works = hardware_probe(BACKEND_LBR, &found->lbr.rings, &found->lbr.problem) == 0;
	found->takes_pt = hardware_probe_fitness(count_taken_branches, &found->objection) == 0;
	advise(found);
}

static const char *backend_of(const struct diagnosis *found)
{
	return backend_name(found->takes_pt ? BACKEND_PT : BACKEND_SOFT);
}

static void print_set_bits(uint64_t mask)
{
	for (uint64_t left = mask; left; left &= left - 1)
		printf("%s%d", left == mask ? "" : ", ", __builtin_ctzll(left));
}

static void print_verdict(const char *label, const struct verdict *verdict)
{
	printf("%-22s", label);
	if (verdict->works) {
		printf("works, with %s for each CPU\n", SIZE_TEXT(verdict->rings.bytes));
		return;
	}
	fputs(verdict->is_present ? "present, but " : "no: ", stdout);
	text_print(stdout, verdict->problem.message);
	putchar('\n');
}

static void print_capabilities(const struct intel_pt *unit)
{
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		uint64_t value = intel_pt_capability(capabilities[i].name);
		printf("  %-20s", capabilities[i].meaning);
		if (capabilities[i].is_mask && value)
			print_set_bits(value);
		else
			fputs(value ? "yes" : "no", stdout);
		putchar('\n');
	}
	printf("  %-20s%u\n", "address ranges", unit->address_ranges);
}

static void print_setting(const char *label, int64_t value, const char *note)
{
	if (value == NO_SETTING)
		printf("%-22snot in this kernel\n", label);
	else
		printf("%-22s%ld%s\n", label, value, note);
}

static void print_backend(const struct diagnosis *found)
{
	printf("%-22s%s", "Back end", backend_of(found));
	if (found->takes_pt) {
		fputs(", which has passed its self-test", stdout);
	} else if (found->pt.works) { // or else the reason has been given
		fputs(": ", stdout);
		text_print(stdout, found->objection.message);
	}
	putchar('\n');
}

static void print_diagnosis(const struct diagnosis *found)
{
	const struct processor *cpu = &found->processor;
	const struct permissions *has = &found->permissions;
	printf("%-22s", "CPU");
	text_print(stdout, *cpu->name ? cpu->name : "unknown");
	printf(" (%u/%u/%u)\n%-22s%s\n", cpu->model.family, cpu->model.model, cpu->model.stepping,
	       "Virtual machine", cpu->is_virtual ? "yes" : "no");
	print_verdict("Intel PT", &found->pt);
	if (found->pt.is_present)
		print_capabilities(&found->unit);
	print_verdict("Branch stacks (LBR)", &found->lbr);
	if (found->lbr.is_present)
		printf("  %-20s%u%s\n", "depth", found->stacks.depth,
		       found->stacks.is_hybrid ? " (a hybrid CPU)" : "");

	print_setting("perf_event_paranoid", has->paranoid,
		      has->is_monitor ? ", which does not bind this user" : "");
	print_setting("perf_event_mlock_kb", has->mlock_kb, "");
	printf("%-22s%s\n", "Lock limit",
	       found->lock_limit == NO_LIMIT ? "none for this user" : SIZE_TEXT(found->lock_limit));
	print_setting("ptrace_scope", has->ptrace_scope,
		      has->ptrace_scope >= 3 ? ", which forbids the software recorder" : "");
	print_backend(found);
	for (size_t i = 0; i < found->advice_count; i++)
		printf("%sTo %s:\n  %s\n", i ? "" : "\n", found->advice[i].gain,
		       found->advice[i].command);
	if (!found->pt.is_present)
		puts("\nNo setting gives this machine Intel PT: that takes an Intel Core of the "
		     "5th\n"
		     "generation or later, or its like, as a rule on bare metal.");
}

static const char *json_flag(bool value)
{
	return value ? "true" : "false";
}

static void put_number(const char *key, bool is_known, int64_t value)
{
	if (is_known)
		printf(", \"%s\": %ld", key, value);
	else
		printf(", \"%s\": null", key);
}

/** Leaves the object open. */
static void put_verdict(const char *key, const struct verdict *verdict)
{
	printf(", \"%s\": {\"present\": %s, \"works\": %s, \"problem\": ", key,
	       json_flag(verdict->is_present), json_flag(verdict->works));
	text_print_json(stdout, verdict->works ? NULL : verdict->problem.message);
	put_number("ring_bytes", verdict->works, (int64_t)verdict->rings.bytes);
}

static void put_hardware(const struct diagnosis *found)
{
	put_verdict("pt", &found->pt);
	put_number("address_ranges", found->pt.is_present, found->unit.address_ranges);
	fputs(", \"capabilities\": {", stdout);
	for (size_t i = 0; found->pt.is_present && i < ARRAY_SIZE(capabilities); i++) {
		uint64_t value = intel_pt_capability(capabilities[i].name);
		bool is_mask = capabilities[i].is_mask;
		printf("%s\"%s\": %s", i ? ", " : "", capabilities[i].name,
		       is_mask ? "[" : json_flag(value));
		print_set_bits(is_mask ? value : 0);
		fputs(is_mask ? "]" : "", stdout);
	}
	fputs("}}", stdout);
	put_verdict("lbr", &found->lbr);
	put_number("depth", found->lbr.is_present, found->stacks.depth);
	printf(", \"hybrid\": %s}", json_flag(found->stacks.is_hybrid));
}

static void put_diagnosis(const struct diagnosis *found)
{
	const struct processor *cpu = &found->processor;
	const struct permissions *has = &found->permissions;
	printf("{\"format\": %d, \"backend\": \"%s\", \"why_not_pt\": ", JSON_FORMAT,
	       backend_of(found));
	text_print_json(stdout, found->takes_pt ? NULL : found->objection.message);
	fputs(", \"cpu\": {\"vendor\": ", stdout);
	text_print_json(stdout, cpu->vendor);
	fputs(", \"name\": ", stdout);
	text_print_json(stdout, cpu->name);
	printf(", \"family\": %u, \"model\": %u, \"stepping\": %u}, \"virtual\": %s",
	       cpu->model.family, cpu->model.model, cpu->model.stepping,
	       json_flag(cpu->is_virtual));
	put_hardware(found);
	put_number("perf_event_paranoid", has->paranoid != NO_SETTING, has->paranoid);
	put_number("perf_event_mlock_kb", has->mlock_kb != NO_SETTING, has->mlock_kb);
	put_number("lock_limit_bytes", found->lock_limit != NO_LIMIT, (int64_t)found->lock_limit);
	put_number("ptrace_scope", has->ptrace_scope != NO_SETTING, has->ptrace_scope);
	printf(", \"privileged\": %s, \"advice\": [", json_flag(has->is_monitor));
	for (size_t i = 0; i < found->advice_count; i++)
		printf("%s{\"to\": \"%s\", \"command\": \"%s\"}", i ? ", " : "",
		       found->advice[i].gain, found->advice[i].command);
	puts("]}");
}

int command_doctor(int argc, char **argv)
{
	bool json = false;
	int status = parse_options(&(struct syntax){ rows, take_option }, &json, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0], "unexpected word '%s'", argv[optind]);
	struct diagnosis found = { 0 };
	examine(&found);
	if (json)
		put_diagnosis(&found);
	else
		print_diagnosis(&found);
	struct ptsight_error error;
	return finish_output(stdout, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
