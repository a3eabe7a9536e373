// Stored input: tells its kind from its content, and reads it as records.
#pragma once

#include <limits.h>

#include "base/text_file.h"
#include "pack/pack.h"
#include "perfdata/reader.h"
#include "trace/trace.h"

/** Code that the user names. */
struct code_option {
	const char *path;
	bool is_elf;	  // map its executable segments; otherwise one range of it
	bool has_address; // an ELF file may go where it was linked for
	uint64_t address; // of the range, or of the ELF file's lowest segment
	uint64_t offset;
	uint64_t size; // 0: to the end of the file
};

struct source_options {
	const char *path; // "-" for standard input; NULL if the sideband is to name the traces
	const char *name; // for messages, if `path` is only a copy; or NULL
	VECTOR(struct code_option) code;
	const char *sideband; // simple-pt's, or NULL
	struct cpu_model cpu; // or zeros
	const char *filter;   // or NULL
	struct kernel_files kernel;
	VECTOR(char *) misfits; // the paths of files that the packets have shown not to have run
	struct pack
		*pack;	// what `path` has been opened as before, or NULL; see source_share_pack()
	bool must_seek; // so that packets are read only when they are wanted
	bool notes_will_do; // even a trace without branches is of use
	bool takes_profile; // and so is a saved report
};

enum source_kind {
	FROM_RAW,
	FROM_PERF,
	FROM_SIMPLE_PT,
	FROM_BUNDLE,
	FROM_PROFILE, // a saved report, which has no records
};

struct source {
	enum source_kind kind;
	const char *name; // for messages
	const struct source_options *options;
	struct modules *modules;
	struct pack *pack; // that the trace is in, or NULL
	// The paths of the trace and of simple-pt's sideband, either of which may be NULL.
	const char *path, *sideband;
	VECTOR(const char *) files; // that have been read as parts of the trace, besides `input`
	struct kernel_files kernel;
	struct input input;
	struct reader reader;

	// The records of any kind but FROM_PERF, and those that the options add to that.
	struct setup setup;
	VECTOR(struct record) listed;
	size_t next_listed;
	size_t named_maps; // the first of them, from the options
	bool header_sent, has_named_code;
	VECTOR(const char *) supplied;
	struct arena strings;
};

#define SOURCE_CLOSED ((struct source){ .input.fd = -1 })

/** Opens the input. It looks for code through @modules. Always close it. */
int source_open(struct source *source, const struct source_options *options,
		struct modules *modules, struct ptsight_error *error);

/**
 * Makes @options hold the pack of @source, if it has one, so that they open it again at no cost,
 * even from a pipe. Their owner releases it.
 */
void source_share_pack(const struct source *source, struct source_options *options);

/** Tells whether @path is a regular file that starts as perf.data or a pack does. */
bool trace_is_at(const char *path);

/** Tells whether the options name files, which a pack has no use for. */
bool source_ignores_files(const struct source *source);

/** Reads the next record, which lasts until the next call. Returns 1, or 0 at the end. */
int source_next(struct source *source, struct record *record, struct ptsight_error *error);

/** Tells whether the input has packets or branch stacks. */
static inline bool source_has_flow(const struct source *source)
{
	return source->setup.has_pt || source->setup.sampling.branch_sample_type;
}

/** Fails unless the input holds something that a profile can be made of. */
int source_check_flow(const struct source *source, struct ptsight_error *error);

int source_fail_no_trace(const struct source *source, struct ptsight_error *error);

/** Feeds the next piece to @trace, or decodes one. Returns 1, or 0 once the trace is finished. */
int source_feed(struct source *source, struct trace *trace, struct ptsight_error *error);

/** Feeds all records to @trace, which must merge, and decodes none. */
int source_feed_sideband(struct source *source, struct trace *trace, struct ptsight_error *error);

void source_close(struct source *source);

DEFINE_AUTO_FINI(source, source_close)

// For the files that read each kind.

#define RAW_TID 0 // raw PT has one thread, without an id

/** Returns a string that lasts as long as the source, or NULL without memory. */
PRINTF(2) const char *source_format(struct source *source, const char *format, ...);

/** Returns @path as seen from the folder of the file @from, as source_format() does. */
const char *source_path_beside(struct source *source, const char *from, const char *path);

// These reach the other files of a trace, on this machine or in its pack. @path must last.
bool source_has_file(const struct source *source, const char *path);
int source_read_text(struct source *source, const char *path, size_t most, struct text_file *file,
		     struct ptsight_error *error);
int source_open_file(struct source *source, const char *path, struct input *input,
		     struct ptsight_error *error);

int source_list(struct source *source, struct record record, struct ptsight_error *error);

/** Refuses a device or a pipe, which an input may name, and which may never end. */
int measure_named_file(const char *path, size_t *size, struct ptsight_error *error);

/** Lists the ring at @path, which must last, as the one piece of a stream; see @record. */
int source_list_packets(struct source *source, struct record record, const char *path,
			struct ptsight_error *error);

/** Lists each code segment of @image, whose lowest segment starts in the page at `map.start`. */
int source_list_segments(struct source *source, struct record map, const struct image *image,
			 struct ptsight_error *error);

/** Returns the page at which the lowest segment of an ELF file was linked to start. */
static inline uint64_t linked_base(const struct image *image)
{
	return image->segments.count ? ALIGN_DOWN(image->segments.items[0].vaddr, PAGE_BYTES) : 0;
}

/** Lists the sideband at @path, and the packets of @trace_path, or for NULL those of every CPU. */
int simple_pt_list(struct source *source, const char *path, const char *trace_path,
		   struct ptsight_error *error);

/** Lists all of the LLDB bundle that the JSON file at @path describes. */
int bundle_list(struct source *source, const char *path, struct ptsight_error *error);
