// The kernel answers every bad config with a bare EINVAL, so its rules are checked here first.
#include "record/hardware/intel_pt.h"

#include "base/cleanup.h"
#include "base/text.h"

#define FOLDER PMU_FOLDER "intel_pt/"
#define DEFAULT_MTC_PERIOD 3

static const struct term {
	const char *name;
	const char *capability; // without which it must be 0
	const char *mask;	// the capability whose bit n allows the value n
	const char *needs;	// the term without which it must be 0
} known_terms[] = {
	{ "pt" },
	{ "branch", .needs = "pt" },
	{ "tsc" },
	{ "noretcomp" },
	{ "cyc", "psb_cyc" },
	{ "cyc_thresh", "psb_cyc", "cycle_thresholds" },
	{ "psb_period", "psb_cyc", "psb_periods" },
	{ "mtc", "mtc" },
	{ "mtc_period", "mtc", "mtc_periods" },
	{ "ptw", "ptwrite" },
	{ "fup_on_ptw", "ptwrite", .needs = "ptw" },
	{ "pwr_evt", "power_event_trace" },
	{ "event", "event_trace" },
	{ "notnt", "tnt_disable" },
};

static int explain_absence(struct ptsight_error *error)
{
	struct processor processor = machine_processor();
	if (processor.has_pt)
		return fail(error, ENODEV,
			    "this machine has no Intel PT that the kernel offers, though its CPU "
			    "has it: " FOLDER " is missing, as when the firmware keeps PT running");
	return fail(error, ENODEV, "this machine has no Intel PT%s",
		    processor.is_intel && processor.is_virtual ? ", which its hypervisor hides"
							       : "");
}

int intel_pt_find(struct intel_pt *unit, struct ptsight_error *error)
{
	int64_t type = machine_number(10, -1, FOLDER "type");
	if (type < 0)
		return explain_absence(error);
	*unit = (struct intel_pt){
		.type = (uint32_t)type,
		.address_ranges = (unsigned)machine_number(10, 0, FOLDER "nr_addr_filters"),
		.config.cpu = machine_processor().model,
		.config.nonturbo_ratio =
			(uint32_t)machine_number(10, 0, FOLDER "max_nonturbo_ratio"),
	};
	char ratio[SETTING_BYTES], *end;
	machine_text(ratio, FOLDER "tsc_art_ratio");
	uint32_t numerator = (uint32_t)strtoul(ratio, &end, 10);
	if (numerator && *end == ':') {
		unit->config.tsc_per_crystal_numerator = numerator;
		unit->config.tsc_per_crystal_denominator = (uint32_t)strtoul(end + 1, NULL, 10);
	}
	return 0;
}

uint64_t intel_pt_capability(const char *name)
{
	return (uint64_t)machine_number(16, 0, FORMATTED(FOLDER "caps/%s", name));
}

/** Returns the bits of the config that the term @name has; 0 if the kernel does not know it. */
static uint64_t bits_of(const char *name)
{
	static const char prefix[] = "config:";
	char format[SETTING_BYTES], *end;
	if (strchr(name, '/') || !machine_text(format, FORMATTED(FOLDER "format/%s", name)) ||
	    !starts_with(format, prefix))
		return 0;
	unsigned long low = strtoul(format + strlen(prefix), &end, 10);
	unsigned long high = *end == '-' ? strtoul(end + 1, NULL, 10) : low;
	return low <= high && high < 64 ? UINT64_MAX >> (63 - high) >> low << low : 0;
}

static uint64_t get_term(uint64_t config, const char *name)
{
	uint64_t bits = bits_of(name);
	return bits ? (config & bits) >> __builtin_ctzll(bits) : 0;
}

static void set_term(uint64_t *config, const char *name, uint64_t value)
{
	uint64_t bits = bits_of(name);
	if (bits)
		*config = (*config & ~bits) | value << __builtin_ctzll(bits);
}

/** Returns the highest value up to @wanted that the capability @mask allows, or else its lowest. */
static unsigned nearest_allowed(const char *mask, unsigned wanted)
{
	uint64_t allowed = intel_pt_capability(mask), below = allowed & ((2u << wanted) - 1);
	if (below)
		return 63 - (unsigned)__builtin_clzll(below);
	return allowed ? (unsigned)__builtin_ctzll(allowed) : 0;
}

static uint64_t default_config(bool with_cycles, unsigned psb_period)
{
	uint64_t config = 0;
	set_term(&config, "tsc", 1);
	set_term(&config, "pt", 1);
	set_term(&config, "branch", 1);
	if (intel_pt_capability("mtc") && intel_pt_capability("mtc_periods")) {
		set_term(&config, "mtc", 1);
		set_term(&config, "mtc_period", nearest_allowed("mtc_periods", DEFAULT_MTC_PERIOD));
	}
	if (intel_pt_capability("psb_cyc")) {
		set_term(&config, "cyc", with_cycles);
		set_term(&config, "psb_period", nearest_allowed("psb_periods", psb_period));
	}
	return config;
}

static int fail_unknown(const char *name, struct ptsight_error *error)
{
	char names[256] = "";
	for (size_t i = 0, used = 0; i < ARRAY_SIZE(known_terms); i++)
		if (bits_of(known_terms[i].name))
			used += (size_t)snprintf(names + used, sizeof(names) - used, "%s%s",
						 used ? ", " : "", known_terms[i].name);
	return fail(error, EINVAL, "the kernel has no term '%s'; it has %s", name, names);
}

static int take_term(char *term, uint64_t *config, struct ptsight_error *error)
{
	const char *name = strsep(&term, "=");
	uint64_t bits = bits_of(name), value = 1;
	if (!bits)
		return fail_unknown(name, error);
	char *end = NULL;
	if (term)
		value = strtoull(term, &end, 0);
	uint64_t most = bits >> __builtin_ctzll(bits);
	if (term && (end == term || *end || value > most))
		return fail(error, EINVAL, "%s takes a number from 0 to %lu, not '%s'", name, most,
			    term);
	set_term(config, name, value);
	if (!value && strcmp(name, "pt") == 0)
		set_term(config, "branch", 0); // the kernel then traces branches unasked
	return 0;
}

static int check_term(const struct term *term, uint64_t config, struct ptsight_error *error)
{
	uint64_t value = get_term(config, term->name);
	if (value && term->capability && !intel_pt_capability(term->capability))
		return fail(error, EINVAL, "this CPU cannot do %s (caps/%s is 0); leave it out",
			    term->name, term->capability);
	if (value && term->needs && !get_term(config, term->needs))
		return fail(error, EINVAL, "%s needs %s too", term->name, term->needs);

	// Of all the values of 0, only that of MTC's period must be allowed.
	bool counts = value || (strcmp(term->name, "mtc_period") == 0 && get_term(config, "mtc"));
	uint64_t allowed = term->mask ? intel_pt_capability(term->mask) : 0;
	if (!term->mask || !counts || (value < 64 && allowed >> value & 1))
		return 0;
	char values[256] = "";
	for (size_t n = 0, used = 0; n < 64; n++)
		if (allowed >> n & 1)
			used += (size_t)snprintf(values + used, sizeof(values) - used, "%s%zu",
						 used ? ", " : "", n);
	return fail(error, EINVAL, "this CPU does not allow %s=%lu; it allows %s", term->name,
		    value, allowed ? values : "none");
}

static int lay_over(const char *terms, uint64_t *config, struct ptsight_error *error)
{
	AUTO(free) char *copy = strdup(terms);
	TRY_MEMORY(copy, error);
	for (char *rest = copy, *term; (term = strsep(&rest, ", "));)
		if (*term)
			TRY(take_term(term, config, error));
	for (size_t i = 0; i < ARRAY_SIZE(known_terms); i++)
		TRY(check_term(&known_terms[i], *config, error));
	if (!get_term(*config, "tsc"))
		return fail(error, EINVAL, "only timestamps tell threads apart; leave out tsc=0");
	return 0;
}

int intel_pt_configure(const char *terms, bool with_cycles, unsigned psb_period, uint64_t *config,
		       struct ptsight_error *error)
{
	*config = default_config(with_cycles, psb_period);
	return terms && lay_over(terms, config, error) < 0 ? add_context(error, "--pt-terms") : 0;
}
