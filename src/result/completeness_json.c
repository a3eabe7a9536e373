// Completeness to JSON and back.
#include "result/completeness_json.h"

/** Puts the keys that the program's ending and a child's crash share. */
static void put_signal(struct json_writer *json, const struct ending *ending)
{
	char name[ENDING_TEXT_BYTES];
	json_put_format(json, "signal", ending->signal, "%d", ending->signal);
	json_put_text(json, "signal_name",
		      ending->signal ? signal_name(ending->signal, name) : NULL);
	json_put_address(json, "address", ending->has_address, ending->address);
}

void completeness_put_json(struct json_writer *json, const struct completeness *completeness)
{
	unsigned set = completeness_set(completeness);
	json_put_flag(json, "whole", !set);
	json_begin_list(json, "partial");
	for (unsigned left = set; left; left &= left - 1) {
		enum omission kind = (enum omission)__builtin_ctz(left);
		json_begin_object(json, NULL);
		json_put_text(json, "kind", omission_key(kind));
		json_put_count(json, "count", true, completeness->omissions[kind].count);
		json_put_text(json, "reason", completeness_reason(completeness, kind));
		json_end_object(json);
	}
	json_end_list(json);

	const struct ending *ending = &completeness->ending;
	if (ending->is_known) {
		json_begin_object(json, "ending");
		json_put_count(json, "failed_runs", true, completeness->failed_runs);
		json_put_format(json, "status", !ending->signal, "%d", ending->status);
		put_signal(json, ending);
		json_end_object(json);
	} else {
		json_put_null(json, "ending");
	}
	if (!completeness->child_crashes) {
		json_put_null(json, "child_crashes");
		return;
	}
	json_begin_object(json, "child_crashes");
	json_put_count(json, "count", true, completeness->child_crashes);
	json_put_count(json, "pid", true, completeness->first_child_crash.pid);
	put_signal(json, &completeness->first_child_crash);
	json_end_object(json);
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
