// Completeness to JSON and back.
#include "result/completeness_json.h"

#include "base/text.h"

/** Puts the keys that the program's ending and a child's crash share, and closes the object. */
static void put_signal(FILE *out, const struct ending *ending)
{
	char name[ENDING_TEXT_BYTES];
	if (ending->signal)
		fprintf(out, ", \"signal\": %d, \"signal_name\": \"%s\"", ending->signal,
			signal_name(ending->signal, name));
	else
		fputs(", \"signal\": null, \"signal_name\": null", out);
	fprintf(out, ending->has_address ? ", \"address\": \"0x%lx\"}" : ", \"address\": null}",
		ending->address);
}

void completeness_print_json(FILE *out, const struct completeness *completeness)
{
	unsigned set = completeness_set(completeness);
	fprintf(out, ", \"whole\": %s, \"partial\": [", set ? "false" : "true");
	for (unsigned left = set; left; left &= left - 1) {
		enum omission kind = (enum omission)__builtin_ctz(left);
		fprintf(out, "%s{\"kind\": \"%s\", \"count\": %lu, \"reason\": ",
			left == set ? "" : ", ", omission_key(kind),
			completeness->omissions[kind].count);
		text_print_json(out, completeness_reason(completeness, kind));
		putc('}', out);
	}

	const struct ending *ending = &completeness->ending;
	fputs(ending->is_known ? "], \"ending\": {" : "], \"ending\": null", out);
	if (ending->is_known) {
		fprintf(out, "\"failed_runs\": %lu", completeness->failed_runs);
		fprintf(out, ending->signal ? ", \"status\": null" : ", \"status\": %d",
			ending->status);
		put_signal(out, ending);
	}
	fputs(", \"child_crashes\": ", out);
	if (!completeness->child_crashes) {
		fputs("null", out);
		return;
	}
	fprintf(out, "{\"count\": %lu, \"pid\": %u", completeness->child_crashes,
		completeness->first_child_crash.pid);
	put_signal(out, &completeness->first_child_crash);
}

static uint64_t number_of(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static struct ending ending_of(const json_t *object)
{
	const char *address = json_string_value(json_object_get(object, "address"));
	return (struct ending){ json_is_object(object),
				address != NULL,
				(int)number_of(object, "status"),
				(int)number_of(object, "signal"),
				address ? strtoull(address, NULL, 16) : 0,
				(uint32_t)number_of(object, "pid") };
}

static void add_if_new(struct completeness *completeness, enum omission kind, uint64_t count)
{
	completeness_add(completeness, kind, completeness->omissions[kind].count ? 0 : count, NULL);
}

/** Some omissions have keys of their own too, and in the first release's profiles only those. */
static void read_flags(struct completeness *completeness, const json_t *profile)
{
	const json_t *totals = json_object_get(profile, "totals");
	add_if_new(completeness, OMISSION_CHILDREN_LEFT,
		   json_is_true(json_object_get(profile, "children_left")));
	add_if_new(completeness, OMISSION_SNAPSHOT,
		   json_is_true(json_object_get(profile, "snapshot")));
	add_if_new(completeness, OMISSION_RUNNING,
		   json_is_false(json_object_get(profile, "final")));
	add_if_new(completeness, OMISSION_GAPS, number_of(totals, "gaps"));
	if (!(completeness_set(completeness) & LOSSY_OMISSIONS))
		add_if_new(completeness, OMISSION_SPINS,
			   json_is_true(json_object_get(totals, "lower_bounds")));
}

void completeness_read_json(struct completeness *completeness, const json_t *profile)
{
	const json_t *partial = json_object_get(profile, "partial");
	const json_t *ending = json_object_get(profile, "ending");
	const json_t *crashes = json_object_get(profile, "child_crashes");
	*completeness = (struct completeness){ .ending = ending_of(ending),
					       .failed_runs = number_of(ending, "failed_runs"),
					       .child_crashes = number_of(crashes, "count"),
					       .first_child_crash = ending_of(crashes) };
	for (size_t i = 0; i < json_array_size(partial); i++) {
		const json_t *omission = json_array_get(partial, i);
		completeness_add(
			completeness,
			omission_of_key(json_string_value(json_object_get(omission, "kind"))),
			MAX(number_of(omission, "count"), 1),
			json_string_value(json_object_get(omission, "reason")));
	}
	read_flags(completeness, profile);
}
