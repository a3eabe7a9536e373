// Prints all that the public API tells of a trace, as a JSON value on each line.
//
// usage: use_library profile|events|log TRACE [NAME=VALUE]...
#include <ptsight/log.h>
#include <ptsight/profile.h>
#include <ptsight/trace.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_BATCH 1024

static char **settings;
static struct ptsight_error error;

static const char *text_setting(const char *name)
{
	for (char **each = settings; *each; each++)
		if (strncmp(*each, name, strlen(name)) == 0 && (*each)[strlen(name)] == '=')
			return *each + strlen(name) + 1;
	return NULL;
}

static uint64_t setting(const char *name, uint64_t usual)
{
	const char *text = text_setting(name);
	return text ? strtoull(text, NULL, 0) : usual;
}

static void check(ssize_t status)
{
	if (status >= 0)
		return;
	fprintf(stderr, "%s: %s\n", strerrorname_np((int)-status), error.message);
	fflush(stdout);
	_Exit(status == error.code ? 1 : 3);
}

static void put_figure(const char *key, uint64_t figure)
{
	printf(figure == PTSIGHT_UNKNOWN ? ", \"%s\": null" : ", \"%s\": %lu", key, figure);
}

static void put_id(const char *key, uint32_t id)
{
	put_figure(key, id == PTSIGHT_NO_ID ? PTSIGHT_UNKNOWN : id);
}

static void put_text(const char *key, const char *text)
{
	printf(text ? ", \"%s\": \"" : ", \"%s\": null", key);
	for (; text && *text; text++)
		printf(*text < ' ' || *text == '"' || *text == '\\' ? "\\u%04x" : "%c",
		       (uint8_t)*text);
	printf("%s", text ? "\"" : "");
}

#define FIGURE(item, name) put_figure(#name, (item)->name)
#define ID(item, name) put_id(#name, (item)->name)
#define TEXT(item, name) put_text(#name, (item)->name)

static void put_edges(struct ptsight_profile *profile, const char *key, uint32_t caller_id,
		      uint32_t callee_id)
{
	struct ptsight_edge *edges = NULL;
	ssize_t count = ptsight_profile_get_edges(profile, caller_id, callee_id, NULL,
						  sizeof(*edges), 0, &error);
	check(count);
	edges = calloc((size_t)count + 1, sizeof(*edges));
	check(ptsight_profile_get_edges(profile, caller_id, callee_id, edges, sizeof(*edges),
					(size_t)count, &error));
	printf(", \"%s\": [", key);
	for (const struct ptsight_edge *edge = edges; edge < edges + count; edge++) {
		printf("%s{\"calls\": %lu", edge == edges ? "" : ", ", edge->calls);
		ID(edge, caller_id), ID(edge, callee_id), TEXT(edge, caller), TEXT(edge, callee);
		printf("}");
	}
	printf("]");
	free(edges);
}

static void put_waits(struct ptsight_profile *profile, uint64_t count)
{
	struct ptsight_wait wait = { sizeof(wait) }, *w = &wait;
	printf(", \"waits\": [");
	for (uint64_t i = 0; i < count; i++) {
		check(ptsight_profile_get_wait(profile, i, &wait, &error));
		printf("%s{\"syscall\": \"%s\"", i ? ", " : "", wait.syscall);
		ID(w, function_id), ID(w, callee_id), FIGURE(w, wait_ns), FIGURE(w, count);
		FIGURE(w, threads), TEXT(w, lock_name), ID(w, released_by_id);
		printf("}");
	}
	printf("]");
}

static void print_profile(const char *path, const struct ptsight_trace_options *options)
{
	struct ptsight_profile *profile;
	struct ptsight_totals totals = { sizeof(totals) }, *t = &totals;
	struct ptsight_function function = { sizeof(function) }, *f = &function;
	check(ptsight_profile_open(path, options, &profile, &error));
	check(ptsight_profile_get_totals(profile, &totals, &error));
	printf("{\"lower_bounds\": %s", totals.lower_bounds ? "true" : "false");
	ID(t, threads), FIGURE(t, instructions), FIGURE(t, calls), FIGURE(t, cycles);
	FIGURE(t, time_ns), FIGURE(t, elapsed_ns), FIGURE(t, gaps), TEXT(t, backend);
	TEXT(t, command), TEXT(t, time_source), TEXT(t, overhead_of), TEXT(t, warnings);
	FIGURE(t, cpu_ns), FIGURE(t, kernel_ns), FIGURE(t, wait_ns), FIGURE(t, recorder_ns);
	FIGURE(t, time_samples), TEXT(t, partial), FIGURE(t, exit_status), FIGURE(t, signal);
	FIGURE(t, fault_address), FIGURE(t, child_crashes);
	put_waits(profile, totals.waits);
	put_edges(profile, "edges", PTSIGHT_ANY_FUNCTION, PTSIGHT_ANY_FUNCTION);
	puts("}");
	for (uint32_t id = 1; id <= totals.functions; id++) {
		check(ptsight_profile_get_function(profile, id, &function, &error));
		printf("{\"overhead\": %.9f", function.overhead);
		ID(f, id), TEXT(f, name), TEXT(f, module), FIGURE(f, address), FIGURE(f, calls);
		FIGURE(f, self_instructions), FIGURE(f, total_instructions), FIGURE(f, self_cycles);
		FIGURE(f, total_cycles), FIGURE(f, self_time_ns), FIGURE(f, total_time_ns);
		FIGURE(f, self_cpu_ns), FIGURE(f, total_cpu_ns), FIGURE(f, self_kernel_ns);
		FIGURE(f, self_wait_ns), FIGURE(f, total_wait_ns);
		put_edges(profile, "callers", PTSIGHT_ANY_FUNCTION, id);
		put_edges(profile, "callees", id, PTSIGHT_ANY_FUNCTION);
		puts("}");
	}
	ptsight_profile_close(profile);
}

static void put_place(const char *key, const struct ptsight_place *place)
{
	printf(", \"%s\": {\"offset\": %ld", key, place->function_offset);
	FIGURE(place, vaddr), TEXT(place, module), TEXT(place, function);
	printf("}");
}

static void put_field(const struct ptsight_field *field)
{
	if (field->type == PTSIGHT_VALUE_TEXT) {
		put_text(field->name, strlen(field->text) == field->count ? field->text : NULL);
		return;
	}
	printf(", \"%s\": [", field->name);
	for (uint32_t i = 0; i < field->count; i++) {
		printf("%s", i ? ", " : "");
		if (field->type == PTSIGHT_VALUE_REAL)
			printf("%.17g", field->reals[i]);
		else
			printf(field->type == PTSIGHT_VALUE_SIGNED ? "%ld" : "%lu",
			       field->unsigneds[i]);
	}
	printf("]");
}

static void print_events(const char *path, const struct ptsight_trace_options *options)
{
	static struct ptsight_event events[MAX_BATCH];
	struct ptsight_trace *trace;
	check(ptsight_trace_open(path, (uint32_t)setting("kinds", 0), options, &trace, &error));
	for (ssize_t count; (count = ptsight_trace_read(trace, events, sizeof(*events),
							setting("batch", MAX_BATCH), &error));) {
		check(count);
		for (const struct ptsight_event *e = events; e < events + count; e++) {
			printf("{\"kind\": %u", e->kind);
			ID(e, flags), ID(e, pid), ID(e, tid), ID(e, cpu), FIGURE(e, time_ns);
			FIGURE(e, instructions), TEXT(e, name), TEXT(e, reason);
			put_place("from", &e->from), put_place("to", &e->to);
			printf(", \"fields\": {\"\": null");
			for (uint32_t i = 0; i < e->field_count; i++)
				put_field(&e->fields[i]);
			puts("}}");
		}
	}
	ptsight_trace_close(trace);
}

static void print_log(const char *path, const struct ptsight_trace_options *options)
{
	static struct ptsight_log_entry entries[MAX_BATCH];
	struct ptsight_log_options part = { sizeof(part), setting("offset", PTSIGHT_LOG_LATEST),
					    setting("count", UINT64_MAX) };
	struct ptsight_log *log;
	check(ptsight_log_open_file(path, options, &part, &log, &error));
	for (ssize_t count;
	     (count = ptsight_log_read(log, entries, sizeof(*entries), MAX_BATCH, &error));) {
		check(count);
		for (const struct ptsight_log_entry *e = entries; e < entries + count; e++) {
			printf("{\"offset\": %lu", e->offset);
			TEXT(e, gap), FIGURE(e, vaddr), TEXT(e, text);
			puts("}");
		}
	}
	ptsight_log_close(log);
}

int main(int argc, char **argv)
{
	if (argc < 3)
		return 2;
	settings = argv + 3;
	struct ptsight_trace_options options = { sizeof(options), (uint32_t)setting("workers", 0),
						 text_setting("symfs"), (uint32_t)setting("tid", 0),
						 (uint32_t)setting("force", 0) };
	if (strcmp(argv[1], "profile") == 0)
		print_profile(argv[2], &options);
	else
		(strcmp(argv[1], "log") == 0 ? print_log : print_events)(argv[2], &options);
	return 0;
}
