// Examining the machine, and printing the diagnosis as text or JSON.
#include "doctor/doctor.h"

#include "base/json_writer.h"
#include "base/text.h"
#include "record/hardware/hardware.h"
#include "record/hardware/intel_pt.h"
#include "record/hardware/lbr.h"
#include "record/hardware/refusal.h"
#include "trace/taken.h"

#define JSON_FORMAT 1
#define MAX_ADVICE 8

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

/** The default profile allows the software recorder, and refuses these. */
static void advise_container(struct diagnosis *found)
{
	const struct permissions *has = &found->permissions;
	if ((found->pt.is_present || found->lbr.is_present) && !has->is_monitor)
		ADVISE(found, "use the hardware in this container",
		       "docker run --cap-add PERFMON ...");
	if (!has->may_ptrace_any)
		ADVISE(found,
		       "join (-p) another user's process, or follow one that changes its user",
		       "docker run --cap-add SYS_PTRACE ...");
	ADVISE(found,
	       "turn off random addresses (setarch -R), or run a program that makes namespaces",
	       "docker run --security-opt seccomp=unconfined ...");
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
	if (found->permissions.in_container)
		advise_container(found);
}

static const char *backend_of(const struct diagnosis *found)
{
	return backend_name(found->takes_pt ? BACKEND_PT : BACKEND_SOFT);
}

static void print_set_bits(FILE *out, uint64_t mask)
{
	for (uint64_t left = mask; left; left &= left - 1)
		fprintf(out, "%s%d", left == mask ? "" : ", ", __builtin_ctzll(left));
}

static void print_verdict(FILE *out, const char *label, const struct verdict *verdict)
{
	fprintf(out, "%-22s", label);
	if (verdict->works) {
		fprintf(out, "works, with %s for each CPU\n", SIZE_TEXT(verdict->rings.bytes));
		return;
	}
	print_line(out, "%s%s",
		   verdict->is_present ? "present, but " : "no: ", verdict->problem.message);
}

static void print_capabilities(FILE *out, const struct intel_pt *unit)
{
	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		uint64_t value = intel_pt_capability(capabilities[i].name);
		fprintf(out, "  %-20s", capabilities[i].meaning);
		if (capabilities[i].is_mask && value)
			print_set_bits(out, value);
		else
			fputs(value ? "yes" : "no", out);
		putc('\n', out);
	}
	fprintf(out, "  %-20s%u\n", "address ranges", unit->address_ranges);
}

static void print_setting(FILE *out, const char *label, int64_t value, const char *note)
{
	if (value == NO_SETTING)
		fprintf(out, "%-22snot in this kernel\n", label);
	else
		fprintf(out, "%-22s%ld%s\n", label, value, note);
}

static void print_backend(FILE *out, const struct diagnosis *found)
{
	fprintf(out, "%-22s%s", "Back end", backend_of(found));
	if (found->takes_pt) {
		fputs(", which has passed its self-test", out);
	} else if (found->pt.works) { // or else the reason has been given
		fputs(": ", out);
		text_print(out, found->objection.message);
	}
	putc('\n', out);
}

static void print_diagnosis(FILE *out, const struct diagnosis *found)
{
	const struct processor *cpu = &found->processor;
	const struct permissions *has = &found->permissions;
	fprintf(out, "%-22s", "CPU");
	text_print(out, *cpu->name ? cpu->name : "unknown");
	fprintf(out, " (%u/%u/%u)\n%-22s%s\n", cpu->model.family, cpu->model.model,
		cpu->model.stepping, "Virtual machine", cpu->is_virtual ? "yes" : "no");
	print_verdict(out, "Intel PT", &found->pt);
	if (found->pt.is_present)
		print_capabilities(out, &found->unit);
	print_verdict(out, "Branch stacks (LBR)", &found->lbr);
	if (found->lbr.is_present)
		fprintf(out, "  %-20s%u%s\n", "depth", found->stacks.depth,
			found->stacks.is_hybrid ? " (a hybrid CPU)" : "");

	print_setting(out, "perf_event_paranoid", has->paranoid,
		      has->is_monitor ? ", which does not bind this user" : "");
	print_setting(out, "perf_event_mlock_kb", has->mlock_kb, "");
	fprintf(out, "%-22s%s\n", "Lock limit",
		found->lock_limit == NO_LIMIT ? "none for this user"
					      : SIZE_TEXT(found->lock_limit));
	print_setting(out, "ptrace_scope", has->ptrace_scope,
		      has->ptrace_scope >= 3 ? ", which forbids the software recorder" : "");
	print_backend(out, found);
	for (size_t i = 0; i < found->advice_count; i++)
		fprintf(out, "%sTo %s:\n  %s\n", i ? "" : "\n", found->advice[i].gain,
			found->advice[i].command);
	if (!found->pt.is_present)
		fputs("\nNo setting gives this machine Intel PT: that takes an Intel Core of the "
		      "5th\n"
		      "generation or later, or its like, as a rule on bare metal.\n",
		      out);
}

static void put_number(struct json_writer *json, const char *key, bool is_known, int64_t value)
{
	json_put_format(json, key, is_known, "%ld", value);
}

/** Leaves the object open. */
static void put_verdict(struct json_writer *json, const char *key, const struct verdict *verdict)
{
	json_begin_object(json, key);
	json_put_flag(json, "present", verdict->is_present);
	json_put_flag(json, "works", verdict->works);
	json_put_text(json, "problem", verdict->works ? NULL : verdict->problem.message);
	json_put_count(json, "ring_bytes", verdict->works, verdict->rings.bytes);
}

static void put_hardware(struct json_writer *json, const struct diagnosis *found)
{
	put_verdict(json, "pt", &found->pt);
	put_number(json, "address_ranges", found->pt.is_present, found->unit.address_ranges);
	json_begin_object(json, "capabilities");
	for (size_t i = 0; found->pt.is_present && i < ARRAY_SIZE(capabilities); i++) {
		uint64_t value = intel_pt_capability(capabilities[i].name);
		if (!capabilities[i].is_mask) {
			json_put_flag(json, capabilities[i].name, value);
			continue;
		}
		json_begin_list(json, capabilities[i].name);
		for (; value; value &= value - 1)
			json_put_count(json, NULL, true, (uint64_t)__builtin_ctzll(value));
		json_end_list(json);
	}
	json_end_object(json);
	json_end_object(json);
	put_verdict(json, "lbr", &found->lbr);
	put_number(json, "depth", found->lbr.is_present, found->stacks.depth);
	json_put_flag(json, "hybrid", found->stacks.is_hybrid);
	json_end_object(json);
}

static void put_diagnosis(struct json_writer *json, const struct diagnosis *found)
{
	const struct processor *cpu = &found->processor;
	const struct permissions *has = &found->permissions;
	json_begin_object(json, NULL);
	json_put_count(json, "format", true, JSON_FORMAT);
	json_put_text(json, "backend", backend_of(found));
	json_put_text(json, "why_not_pt", found->takes_pt ? NULL : found->objection.message);
	json_begin_object(json, "cpu");
	json_put_text(json, "vendor", cpu->vendor);
	json_put_text(json, "name", cpu->name);
	json_put_count(json, "family", true, cpu->model.family);
	json_put_count(json, "model", true, cpu->model.model);
	json_put_count(json, "stepping", true, cpu->model.stepping);
	json_end_object(json);
	json_put_flag(json, "virtual", cpu->is_virtual);
	put_hardware(json, found);
	put_number(json, "perf_event_paranoid", has->paranoid != NO_SETTING, has->paranoid);
	put_number(json, "perf_event_mlock_kb", has->mlock_kb != NO_SETTING, has->mlock_kb);
	put_number(json, "lock_limit_bytes", found->lock_limit != NO_LIMIT,
		   (int64_t)found->lock_limit);
	put_number(json, "ptrace_scope", has->ptrace_scope != NO_SETTING, has->ptrace_scope);
	json_put_flag(json, "privileged", has->is_monitor);
	json_begin_list(json, "advice");
	for (size_t i = 0; i < found->advice_count; i++) {
		json_begin_object(json, NULL);
		json_put_text(json, "to", found->advice[i].gain);
		json_put_text(json, "command", found->advice[i].command);
		json_end_object(json);
	}
	json_end_list(json);
	json_end_document(json);
}

void doctor_print(FILE *out, bool as_json)
{
	struct diagnosis found = { 0 };
	examine(&found);
	if (as_json)
		put_diagnosis(&(struct json_writer){ out }, &found);
	else
		print_diagnosis(out, &found);
}
