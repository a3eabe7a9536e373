// The hashes only tell whether two runs had the same.
#include "result/conditions_json.h"

void conditions_put_json(struct json_writer *json, const struct conditions *conditions)
{
	if (!conditions->is_known)
		return;
	json_begin_object(json, "conditions");
	json_put_flag(json, "repeatable", conditions->is_repeatable);
	json_put_flag(json, "random_addresses", conditions->has_random_addresses);
	json_put_count(json, "cpu_hash", true, conditions->cpu);
	json_put_count(json, "environment_hash", true, conditions->environment);
	json_put_count(json, "folder_hash", true, conditions->folder);
	json_end_object(json);
}

struct conditions conditions_read_json(const json_t *profile)
{
	const json_t *object = json_object_get(profile, "conditions");
	return (struct conditions){
		json_is_object(object),
		json_is_true(json_object_get(object, "repeatable")),
		json_is_true(json_object_get(object, "random_addresses")),
		(uint32_t)json_integer_value(json_object_get(object, "cpu_hash")),
		(uint32_t)json_integer_value(json_object_get(object, "environment_hash")),
		(uint32_t)json_integer_value(json_object_get(object, "folder_hash")),
	};
}
