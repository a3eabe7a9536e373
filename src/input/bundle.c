// LLDB's trace bundles: a JSON file that names the packets and the code, as "trace schema intel-pt"
// describes it.
#include <ctype.h>

#include "base/json.h"
#include "base/text_file.h"
#include "input/source.h"

#define MAX_JSON_BYTES (256ul << 20)
#define SAFE_DIGITS 18 // Jansson refuses a number that does not fit 63 bits
#define KERNEL_BASE 0xffffffff81000000

struct bundle {
	struct source *source;
	const char *path;
	struct ptsight_error *error;
	uint32_t streams;
};

/** Returns a copy of @text in which each long number is a string, or NULL without memory. */
static char *quote_long_numbers(const char *text)
{
	char *copy = malloc(2 * strlen(text) + 1), *out = copy;
	for (bool in_string = false; copy && *text;) {
		size_t digits = in_string ? 0 : strspn(text, "0123456789");
		size_t size = digits ? digits : in_string && *text == '\\' && text[1] ? 2 : 1;
		in_string ^= *text == '"';
		out += sprintf(out, digits > SAFE_DIGITS ? "\"%.*s\"" : "%.*s", (int)size, text);
		text += size;
	}
	if (copy)
		*out = '\0';
	return copy;
}

static int fail_key(const struct bundle *bundle, const char *key, const char *wanted)
{
	return fail(bundle->error, EINVAL,
		    "%s is not an LLDB trace bundle: \"%s\" is missing, or is not %s; see trace "
		    "schema intel-pt in LLDB",
		    bundle->path, key, wanted);
}

/** Reads a number, which may be written as a string. */
static int get_number(const struct bundle *bundle, const json_t *object, const char *key,
		      uint64_t *number)
{
	const json_t *value = json_object_get(object, key);
	const char *text = json_string_value(value);
	char *end = NULL;
	errno = 0;
	*number = text ? strtoull(text, &end,
				  tolower((unsigned char)text[*text != 0]) == 'x' ? 16 : 10)
		       : (uint64_t)json_integer_value(value);
	bool valid =
		text ? isdigit((unsigned char)*text) && !*end && !errno : json_is_integer(value);
	return valid ? 0 : fail_key(bundle, key, "a whole number");
}

/** Reads a path, which counts from the bundle's folder. */
static int get_path(const struct bundle *bundle, const json_t *object, const char *key,
		    const char **path)
{
	const char *text = json_string_value(json_object_get(object, key));
	if (!text)
		return fail_key(bundle, key, "a path");
	*path = source_path_beside(bundle->source, bundle->path, text);
	return *path ? 0 : fail_no_memory(bundle->error);
}

static struct identity identity_of(const char *uuid)
{
	struct identity identity = { 0 };
	for (; uuid && *uuid && identity.build_id_size < MAX_BUILD_ID_BYTES; uuid++) {
		if (!isxdigit((unsigned char)uuid[0]) || !isxdigit((unsigned char)uuid[1]))
			continue;
		identity.build_id[identity.build_id_size++] =
			(uint8_t)strtoul((char[]){ uuid[0], uuid[1], 0 }, NULL, 16);
		uuid++;
	}
	// For a file without a build ID, LLDB makes one of four bytes from a checksum.
	return identity.build_id_size > 4 ? identity : (struct identity){ 0 };
}

/** Lists the file at @path, which is loaded at @address, up to @limit if it is missing. */
static int list_module(const struct bundle *bundle, uint32_t pid, const char *path,
		       struct identity identity, uint64_t address, uint64_t limit)
{
	const struct module *module = modules_get_file(bundle->source->modules, path, &identity);
	TRY_MEMORY(module, bundle->error);
	struct record map = { RECORD_MAP, pid, .text = module->path,
			      .map = { address, limit - address, .identity = identity,
				       .is_named = true } };
	if (module->image && module->image->segments.count)
		return source_list_segments(bundle->source, map, module->image, bundle->error);
	return map.map.size ? source_list(bundle->source, map, bundle->error) : 0;
}

struct load {
	uint64_t address;
};

/** A module whose file is missing is taken to reach up to the next. */
static int list_modules(const struct bundle *bundle, uint32_t pid, const json_t *modules)
{
	const uint64_t most_bytes = 1ul << 30;
	AUTO(vector) VECTOR(struct load) loads = { 0 };
	for (size_t i = 0; i < json_array_size(modules); i++) {
		struct load load;
		TRY(get_number(bundle, json_array_get(modules, i), "loadAddress", &load.address));
		TRY_MEMORY(vector_push(&loads, load), bundle->error);
	}
	vector_sort_by(&loads, address);

	for (size_t i = 0; i < json_array_size(modules); i++) {
		const json_t *module = json_array_get(modules, i);
		const char *path;
		uint64_t address;
		TRY(get_path(bundle, module,
			     json_object_get(module, "file") ? "file" : "systemPath", &path));
		TRY(get_number(bundle, module, "loadAddress", &address));
		uint64_t limit = address + MIN(most_bytes, UINT64_MAX - address);
		size_t next = vector_upper_bound(&loads, address, address);
		limit = next < loads.count ? MIN(limit, loads.items[next].address) : limit;
		TRY(list_module(bundle, pid, path,
				identity_of(json_string_value(json_object_get(module, "uuid"))),
				address, limit));
	}
	return 0;
}

static int list_thread(struct bundle *bundle, uint32_t pid, const json_t *thread)
{
	uint64_t tid;
	TRY(get_number(bundle, thread, "tid", &tid));
	struct record record = { RECORD_NAME, pid, (uint32_t)tid, .text = "" };
	TRY(source_list(bundle->source, record, bundle->error));
	if (bundle->source->setup.per_cpu)
		return 0;

	const char *path,
		*key = json_object_get(thread, "traceBuffer") ? "traceBuffer" : "iptTrace";
	if (!json_is_string(json_object_get(thread, key)))
		return 0; // it was not traced
	TRY(get_path(bundle, thread, key, &path));
	record.trace.stream = bundle->streams++;
	return source_list_packets(bundle->source, record, path, bundle->error);
}

static int list_process(struct bundle *bundle, const json_t *process)
{
	uint64_t pid;
	const json_t *threads = json_object_get(process, "threads");
	const json_t *modules = json_object_get(process, "modules");
	TRY(get_number(bundle, process, "pid", &pid));
	if (!json_is_array(threads) || !json_is_array(modules))
		return fail_key(bundle, json_is_array(threads) ? "modules" : "threads", "a list");
	for (size_t i = 0; i < json_array_size(threads); i++)
		TRY(list_thread(bundle, (uint32_t)pid, json_array_get(threads, i)));
	return list_modules(bundle, (uint32_t)pid, modules);
}

/** The file is a copy of the kernel's ring, and may start within a record. */
static int list_switches(const struct bundle *bundle, uint32_t cpu, const char *path)
{
	const struct perf_event_attr attr = { .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					      .sample_id_all = 1 };
	struct input input;
	size_t size;
	if (!bundle->source->pack)
		TRY(measure_named_file(path, &size, bundle->error));
	int status = source_open_file(bundle->source, path, &input, bundle->error);
	while (status == 0 &&
	       (status = input_fill(&input, LARGEST_RECORD_BYTES, bundle->error)) == 0 &&
	       input_available(&input) >= sizeof(struct perf_event_header)) {
		struct perf_event_header header;
		struct record record;
		memcpy(&header, input_bytes(&input), sizeof(header));
		bool is_record =
			record_type_name(header.type) && header.size % 8 == 0 && header.size &&
			header.size <= input_available(&input) &&
			parse_kernel_record(&attr, input_bytes(&input), &record) == PARSED &&
			(record.kind == RECORD_SWITCH || record.kind == RECORD_LOST);
		if (is_record && record.kind == RECORD_SWITCH)
			record.turn.cpu = cpu;
		status = is_record ? source_list(bundle->source, record, bundle->error) : 0;
		input_consume(&input, is_record ? header.size : sizeof(header));
	}
	input_close(&input);
	return status;
}

static int list_cpu(const struct bundle *bundle, const json_t *cpu)
{
	uint64_t id;
	const char *packets, *switches;
	TRY(get_number(bundle, cpu, "id", &id));
	TRY(get_path(bundle, cpu, "iptTrace", &packets));
	TRY(get_path(bundle, cpu, "contextSwitchTrace", &switches));
	TRY(list_switches(bundle, (uint32_t)id, switches));
	struct record record = { .pid = NO_THREAD,
				 .tid = NO_THREAD,
				 .trace = { (uint32_t)id, .cpu = (uint32_t)id } };
	return source_list_packets(bundle->source, record, packets, bundle->error);
}

static int list_kernel(const struct bundle *bundle, const json_t *kernel)
{
	const char *path;
	uint64_t address = KERNEL_BASE;
	TRY(get_path(bundle, kernel, "file", &path));
	if (json_object_get(kernel, "loadAddress"))
		TRY(get_number(bundle, kernel, "loadAddress", &address));
	bundle->source->setup.with_kernel = true;
	return list_module(bundle, KERNEL_PID, path, (struct identity){ 0 }, address, UINT64_MAX);
}

static int read_setup(const struct bundle *bundle, const json_t *root)
{
	struct setup *setup = &bundle->source->setup;
	const char *type = json_string_value(json_object_get(root, "type"));
	if (!type || strcmp(type, "intel-pt") != 0)
		return fail_key(bundle, "type", "\"intel-pt\"");
	const json_t *cpu = json_object_get(root, "cpuInfo");
	uint64_t family, model, stepping, shift;
	if (!json_is_object(cpu))
		return fail_key(bundle, "cpuInfo", "an object");
	TRY(get_number(bundle, cpu, "family", &family));
	TRY(get_number(bundle, cpu, "model", &model));
	TRY(get_number(bundle, cpu, "stepping", &stepping));
	setup->pt.cpu = (struct cpu_model){ (uint16_t)family, (uint8_t)model, (uint8_t)stepping };

	setup->is_attached = setup->is_ring = true;
	const json_t *clock = json_object_get(root, "tscPerfZeroConversion");
	setup->per_cpu = json_array_size(json_object_get(root, "cpus")) > 0;
	if (!json_is_object(clock))
		return setup->per_cpu ? fail_key(bundle, "tscPerfZeroConversion", "an object") : 0;
	TRY(get_number(bundle, clock, "timeMult", &setup->clock.multiplier));
	TRY(get_number(bundle, clock, "timeZero", &setup->clock.zero));
	TRY(get_number(bundle, clock, "timeShift", &shift));
	setup->clock.shift = (uint32_t)shift;
	return shift < 64 ? 0 : fail_key(bundle, "timeShift", "below 64");
}

int bundle_list(struct source *source, const char *path, struct ptsight_error *error)
{
	struct bundle bundle = { source, path, error };
	AUTO(text_file) struct text_file file;
	TRY(source_read_text(source, path, MAX_JSON_BYTES, &file, error));
	AUTO(free) char *text = quote_long_numbers(file.next);
	TRY_MEMORY(text, error);
	json_error_t problem;
	AUTO(json) json_t *root = json_loads(text, 0, &problem);
	if (!root)
		return fail(error, EINVAL, "%s:%d is not valid JSON: %s; save the trace again",
			    path, problem.line, problem.text);
	TRY(read_setup(&bundle, root));

	const json_t *processes = json_object_get(root, "processes");
	const json_t *cpus = json_object_get(root, "cpus"),
		     *kernel = json_object_get(root, "kernel");
	if (json_is_object(kernel))
		TRY(list_kernel(&bundle, kernel));
	else if (!json_is_array(processes))
		return fail_key(&bundle, "processes", "a list");
	for (size_t i = 0; i < json_array_size(processes); i++)
		TRY(list_process(&bundle, json_array_get(processes, i)));
	for (size_t i = 0; i < json_array_size(cpus); i++)
		TRY(list_cpu(&bundle, json_array_get(cpus, i)));
	if (!bundle.streams && !json_array_size(cpus))
		return fail(error, ENODATA,
			    "%s names no packets: no thread has an \"iptTrace\", and there are no "
			    "\"cpus\"; save the trace again",
			    path);
	return 0;
}
