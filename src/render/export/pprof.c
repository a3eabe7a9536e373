// pprof's profile.proto, in gzip: a sample for each calling context, a location for each function.
#include <zlib.h>

#include "render/export/contexts.h"
#include "render/export/export.h"
#include "render/export/protobuf.h"
#include "render/export/sources.h"

#define MAX_WHOLE_STACK 256 // frames; without a limit, a recursion would cost its depth squared
#define INNER_FRAMES 32	    // that a deeper stack keeps in a row
#define GZIP_WINDOW_BITS (16 + MAX_WBITS)
#define ZLIB_MEMORY_LEVEL 8

// The fields of each message.
// clang-format off
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_COMMENT = 13, PROFILE_DEFAULT_TYPE };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_PATH, MAPPING_BUILD_ID,
       MAPPING_HAS_FUNCTIONS };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1 };
enum { FIELD_FUNCTION_ID = 1, FIELD_NAME, FIELD_SYSTEM_NAME, FIELD_FILE, FIELD_START_LINE };
// clang-format on

struct pprof {
	FILE *file;
	z_stream gzip;
	struct protobuf out;
	uint64_t string_count;
	const struct summary *summary;
	struct roster roster;
	struct contexts contexts;
	struct sources sources;
	struct map file_strings;
	uint32_t omitted, root; // the locations of [...], and of what ran without a frame
};

static void auto_pprof(struct pprof *pprof)
{
	deflateEnd(&pprof->gzip);
	auto_protobuf(&pprof->out);
	auto_roster(&pprof->roster);
	vector_fini(&pprof->contexts.all);
	auto_sources(&pprof->sources);
	map_fini(&pprof->file_strings);
}

static void compress_batch(struct pprof *pprof, int flush)
{
	pprof->gzip.next_in = pprof->out.bytes.items;
	pprof->gzip.avail_in = (uInt)pprof->out.bytes.count;
	do {
		uint8_t packed[PROTOBUF_BATCH_BYTES];
		pprof->gzip.next_out = packed;
		pprof->gzip.avail_out = sizeof(packed);
		deflate(&pprof->gzip, flush);
		fwrite(packed, 1, sizeof(packed) - pprof->gzip.avail_out, pprof->file);
	} while (!pprof->gzip.avail_out);
	pprof->out.bytes.count = 0;
}

/** Ends a field of the profile itself. */
static void end_field(struct pprof *pprof, size_t mark)
{
	protobuf_end(&pprof->out, mark);
	if (protobuf_is_full(&pprof->out))
		compress_batch(pprof, Z_NO_FLUSH);
}

/** Adds a string between two messages, and returns its index. That of NULL is the empty one's. */
static uint64_t put_string(struct pprof *pprof, const char *text)
{
	if (!text)
		return 0;
	protobuf_text(&pprof->out, PROFILE_STRING, text);
	return pprof->string_count++;
}

/** Returns the string of @name. */
static uint64_t put_type(struct pprof *pprof, const char *name, const char *unit_name)
{
	uint64_t type = put_string(pprof, name), unit = put_string(pprof, unit_name);
	size_t mark = protobuf_begin(&pprof->out, PROFILE_SAMPLE_TYPE);
	protobuf_varint(&pprof->out, TYPE_NAME, type);
	protobuf_varint(&pprof->out, TYPE_UNIT, unit);
	end_field(pprof, mark);
	return type;
}

static void put_comment(void *context, const char *text)
{
	struct pprof *pprof = context;
	if (text)
		protobuf_varint(&pprof->out, PROFILE_COMMENT, put_string(pprof, text));
}

static void put_header(struct pprof *pprof, const struct export_job *job)
{
	static const char *const names[METRICS] = { "instructions", "cycles", "cpu", "wait" };
	const struct summary *summary = job->summary;
	enum metric leading = summary->weight == WEIGHT_CYCLES	   ? METRIC_CYCLES
			      : summary->weight == WEIGHT_CPU_TIME ? METRIC_CPU_NS
								   : METRIC_INSTRUCTIONS;
	char text[64];
	put_string(pprof, "");
	put_type(pprof, "calls", "count");
	for (enum metric metric = 0; metric < METRICS; metric++) {
		if (!summary_has_metric(summary, metric))
			continue;
		uint64_t name = put_type(pprof, names[metric],
					 metric >= METRIC_CPU_NS ? "nanoseconds" : "count");
		if (metric == leading)
			protobuf_varint(&pprof->out, PROFILE_DEFAULT_TYPE, name);
	}
	put_comment(pprof, summary_has_metric(summary, METRIC_CPU_NS) ? CPU_TIME_CAVEAT : NULL);
	export_send_caveats(job, &(struct warning_sink){ put_comment, pprof });
	put_comment(pprof,
		    tree_has_overflowed(&job->summary->tables->tree) ? OVERFLOW_CAVEAT : NULL);
	if (summary->facts.has_cycles && time_source(job->summary)) {
		snprintf(text, sizeof(text), "source of cycles: %s", time_source(job->summary));
		put_comment(pprof, text);
	}
}

/** A module may have had many addresses, so it keeps those of its file. */
static void put_mapping(struct pprof *pprof, const struct module *module)
{
	char text[2 * MAX_BUILD_ID_BYTES + 1];
	uint64_t path = put_string(pprof, module->path),
		 build_id = put_string(pprof, module_build_id(module, text));
	const struct segment *code = module->image ? image_first_code(module->image) : NULL;
	struct protobuf *out = &pprof->out;
	size_t mark = protobuf_begin(out, PROFILE_MAPPING);
	protobuf_varint(out, MAPPING_ID, module->id + 1);
	if (code) {
		protobuf_varint(out, MAPPING_START, code->vaddr);
		protobuf_varint(out, MAPPING_LIMIT, code->vaddr + code->size);
		protobuf_varint(out, MAPPING_OFFSET, code->file_offset);
	}
	protobuf_varint(out, MAPPING_PATH, path);
	protobuf_varint(out, MAPPING_BUILD_ID, build_id);
	protobuf_varint(out, MAPPING_HAS_FUNCTIONS, true);
	end_field(pprof, mark);
}

static uint64_t file_string(struct pprof *pprof, uint32_t file)
{
	struct map_entry *entry = map_ensure(&pprof->file_strings, file);
	pprof->out.failed |= !entry;
	if (entry && !entry->number)
		entry->number = put_string(pprof, sources_path(&pprof->sources, file));
	return entry ? entry->number : 0;
}

/** Its location has no address or line, as the figures are those of the whole function. */
static void put_function(struct pprof *pprof, uint32_t number, uint32_t id)
{
	const struct modules *modules = pprof->summary->modules;
	const struct function *function = &modules->functions.items[id];
	struct position position =
		sources_declaration(&pprof->sources, function->module, function->vaddr);
	uint64_t name =
		put_string(pprof, id == FUNCTION_NONE ? "[root]" : function_name(modules, id));
	uint64_t symbol = function->module ? put_string(pprof, function->symbol) : 0;
	uint64_t file = file_string(pprof, position.file);

	struct protobuf *out = &pprof->out;
	size_t mark = protobuf_begin(out, PROFILE_FUNCTION);
	protobuf_varint(out, FIELD_FUNCTION_ID, number);
	protobuf_varint(out, FIELD_NAME, name);
	protobuf_varint(out, FIELD_SYSTEM_NAME, symbol);
	protobuf_varint(out, FIELD_FILE, file);
	protobuf_varint(out, FIELD_START_LINE, position.line);
	end_field(pprof, mark);

	mark = protobuf_begin(out, PROFILE_LOCATION);
	protobuf_varint(out, LOCATION_ID, number);
	protobuf_varint(out, LOCATION_MAPPING, function->module ? function->module->id + 1 : 0);
	size_t line = protobuf_begin(out, LOCATION_LINE);
	protobuf_varint(out, LINE_FUNCTION, number);
	protobuf_end(out, line);
	end_field(pprof, mark);
}

/**
 * Further out than its inner frames, a deep stack keeps only the outermost frame of each function,
 * so every total stays exact. @firsts has the nearest such frame at or beyond each context.
 */
static void put_stack(struct pprof *pprof, uint32_t at, const uint32_t *firsts)
{
	const struct context *all = pprof->contexts.all.items;
	uint32_t depth = all[at].depth;
	if (!at)
		protobuf_item(&pprof->out, pprof->root);
	while (at) {
		if (depth > MAX_WHOLE_STACK && depth - all[at].depth >= INNER_FRAMES &&
		    all[at].is_recursive) {
			protobuf_item(&pprof->out, pprof->omitted);
			at = firsts[at];
		}
		protobuf_item(&pprof->out, all[at].function);
		at = all[at].parent;
	}
}

static bool put_samples(struct pprof *pprof)
{
	struct protobuf *out = &pprof->out;
	AUTO(free) uint32_t *firsts = calloc(pprof->contexts.all.count, sizeof(*firsts));
	for (uint32_t i = 0; firsts && i < pprof->contexts.all.count && !ferror(pprof->file); i++) {
		const struct context *context = &pprof->contexts.all.items[i];
		firsts[i] = context->is_recursive ? firsts[context->parent] : i;
		if (!context->calls && !cost_has_metrics(&context->self))
			continue;
		size_t sample = protobuf_begin(out, PROFILE_SAMPLE);
		size_t list = protobuf_begin(out, SAMPLE_LOCATIONS);
		put_stack(pprof, i, firsts);
		protobuf_end(out, list);
		list = protobuf_begin(out, SAMPLE_VALUES);
		protobuf_item(out, context->calls);
		for (enum metric metric = 0; metric < METRICS; metric++)
			if (summary_has_metric(pprof->summary, metric))
				protobuf_item(out, cost_metric(&context->self, metric));
		protobuf_end(out, list);
		end_field(pprof, sample);
	}
	return firsts != NULL;
}

static void put_functions(struct pprof *pprof)
{
	uint32_t count = (uint32_t)pprof->roster.rows.count;
	for (uint32_t i = 0; i < count; i++)
		put_function(pprof, i + 1, pprof->roster.rows.items[i].function);
	put_function(pprof, pprof->root = count + 1, FUNCTION_NONE);
	if (!(pprof->omitted = roster_number(&pprof->roster, FUNCTION_OMITTED)))
		put_function(pprof, pprof->omitted = count + 2, FUNCTION_OMITTED);
}

static int write_pprof(struct export_job *job, struct ptsight_error *error)
{
	const struct summary *summary = job->summary;
	AUTO(pprof)
	struct pprof pprof = { job->out, .summary = summary, .sources.modules = summary->modules };
	if (deflateInit2(&pprof.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, ZLIB_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK ||
	    !roster_make(&pprof.roster, summary) ||
	    !contexts_make(&pprof.contexts, &job->summary->tables->tree, &pprof.roster))
		return fail_no_memory(error);
	put_header(&pprof, job);
	vector_each(module, &summary->modules->all)
		put_mapping(&pprof, *module);
	put_functions(&pprof);
	if (!put_samples(&pprof) || pprof.out.failed || pprof.sources.failed)
		return fail_no_memory(error);
	compress_batch(&pprof, Z_FINISH);
	return 0;
}

/** Looks for zlib's gzip header: without a name or a time, and for the fastest level. */
static bool is_pprof(const char *path)
{
	return FILE_STARTS_WITH(path, "\x1f\x8b\x08\0\0\0\0\0\x04\x03");
}

const struct exporter pprof_exporter = { "pprof", .has_contexts = true, .write = write_pprof,
					 .is_at = is_pprof };
