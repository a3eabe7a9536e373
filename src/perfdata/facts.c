// The events and features of a perf.data file.
#include "perfdata/file.h"
#include "perfdata/format.h"
#include "perfdata/parse.h"

#define UPDATE_NAME 2

static bool add_ids(struct perf_facts *facts, struct cursor ids, size_t event)
{
	while (ids.left >= sizeof(uint64_t)) {
		if (!map_set(&facts->events_by_id, cursor_u64(&ids), event))
			return false;
	}
	return true;
}

bool facts_add_event(struct perf_facts *facts, struct cursor attr, struct cursor ids)
{
	struct perf_event event = { 0 };
	cursor_read(&attr, &event.attr, MIN(attr.left, sizeof(event.attr)));
	return add_ids(facts, ids, facts->events.count) && vector_push(&facts->events, event);
}

/** Stores a copy of a string that fills up to @size bytes. */
static bool take_text(struct perf_facts *facts, struct cursor *body, size_t size, const char **text)
{
	const char *bytes = (const char *)cursor_take(body, size);
	return !bytes || (*text = arena_copy(&facts->strings, bytes, strnlen(bytes, size)));
}

static bool take_string(struct perf_facts *facts, struct cursor *body, const char **text)
{
	return take_text(facts, body, cursor_u32(body), text);
}

static bool take_command(struct perf_facts *facts, struct cursor body)
{
	char *command = arena_alloc(&facts->strings, body.left + 1), *end = command;
	for (uint32_t count = cursor_u32(&body); command && count && !body.overrun; count--) {
		uint32_t size = cursor_u32(&body);
		const char *word = (const char *)cursor_take(&body, size);
		if (word && end != command)
			*end++ = ' ';
		if (word)
			end = mempcpy(end, word, strnlen(word, size));
	}
	facts->command = command;
	return command != NULL;
}

static bool take_event_names(struct perf_facts *facts, struct cursor body)
{
	uint32_t count = cursor_u32(&body), attr_size = cursor_u32(&body);
	for (uint32_t i = 0; i < MIN(count, facts->events.count); i++) {
		cursor_take(&body, attr_size);
		uint32_t ids = cursor_u32(&body);
		if (!take_string(facts, &body, &facts->events.items[i].name))
			return false;
		cursor_take(&body, ids * sizeof(uint64_t));
	}
	return true;
}

static bool add_file(struct perf_facts *facts, struct recorded_file file)
{
	if (!file.path || !file.identity.build_id_size || facts_identity_of(facts, file.path))
		return true;
	return map_set(&facts->files_by_path, hash_text(0, file.path, strlen(file.path)),
		       facts->files.count) &&
	       vector_push(&facts->files, file);
}

const struct identity *facts_identity_of(const struct perf_facts *facts, const char *path)
{
	const struct map_entry *entry =
		map_find(&facts->files_by_path, hash_text(0, path, strlen(path)));
	const struct recorded_file *file = entry ? &facts->files.items[entry->number] : NULL;
	return file && strcmp(file->path, path) == 0 ? &file->identity : NULL;
}

static bool take_build_ids(struct perf_facts *facts, struct cursor body)
{
	const size_t fixed = sizeof(struct perf_event_header) + 8 + MAX_BUILD_ID_BYTES;
	struct perf_event_header header;
	while (cursor_read(&body, &header, sizeof(header)) && header.size > fixed) {
		struct recorded_file file = { 0 };
		cursor_u32(&body);
		cursor_read(&body, file.identity.build_id, MAX_BUILD_ID_BYTES);
		uint8_t size = (uint8_t)cursor_u32(&body);
		if (!(header.misc & MISC_HAS_BUILD_ID_SIZE) || size > MAX_BUILD_ID_BYTES)
			size = MAX_BUILD_ID_BYTES;
		memset(file.identity.build_id + size, 0, MAX_BUILD_ID_BYTES - size);
		file.identity.build_id_size = size;
		if (!take_text(facts, &body, header.size - fixed, &file.path) ||
		    !add_file(facts, file))
			return false;
	}
	return true;
}

bool facts_add_feature(struct perf_facts *facts, uint64_t feature, struct cursor body)
{
	const char **strings[] = {
		[FEATURE_HOSTNAME] = &facts->hostname, [FEATURE_RELEASE] = &facts->release,
		[FEATURE_VERSION] = &facts->version,   [FEATURE_ARCH] = &facts->arch,
		[FEATURE_CPU_NAME] = &facts->cpu_name, [FEATURE_CPUID] = &facts->cpuid,
	};
	facts->has_parts |= feature == FEATURE_PARTS;
	if (feature < ARRAY_SIZE(strings) && strings[feature])
		return take_string(facts, &body, strings[feature]);
	if (feature == FEATURE_COMMAND)
		return take_command(facts, body);
	if (feature == FEATURE_EVENT_DESC)
		return take_event_names(facts, body);
	return feature != FEATURE_BUILD_ID || take_build_ids(facts, body);
}

static bool take_attr(struct perf_facts *facts, struct cursor body)
{
	struct cursor head = body;
	cursor_u32(&head);
	size_t size = cursor_u32(&head);
	const uint8_t *attr = cursor_take(&body, size);
	return !attr || facts_add_event(facts, cursor_of(attr, size), body);
}

bool facts_add_record(struct perf_facts *facts, const struct raw_record *record)
{
	struct cursor body = raw_record_body(record);
	if (record->header.type == USER_RECORD_ATTR)
		return take_attr(facts, body);
	if (record->header.type == USER_RECORD_BUILD_ID)
		return take_build_ids(facts, cursor_of(record->bytes, record->header.size));

	uint64_t kind = cursor_u64(&body);
	if (record->header.type == USER_RECORD_FEATURE)
		return facts_add_feature(facts, kind, body);
	const struct map_entry *event = map_find(&facts->events_by_id, cursor_u64(&body));
	return record->header.type != PERF_RECORD_EVENT_UPDATE || kind != UPDATE_NAME || !event ||
	       take_text(facts, &body, body.left, &facts->events.items[event->number].name);
}

const struct perf_event_attr *facts_attr_of(const struct perf_facts *facts, const uint8_t *record)
{
	static const struct perf_event_attr none;
	if (!facts->events.count)
		return &none;
	const struct perf_event_attr *first = &facts->events.items[0].attr;
	uint64_t id;
	const struct map_entry *event =
		facts->events.count > 1 && parse_event_id(first, record, &id)
			? map_find(&facts->events_by_id, id)
			: NULL;
	return event ? &facts->events.items[event->number].attr : first;
}

void facts_fini(struct perf_facts *facts)
{
	vector_fini(&facts->events);
	vector_fini(&facts->files);
	map_fini(&facts->events_by_id);
	map_fini(&facts->files_by_path);
	arena_fini(&facts->strings);
}
