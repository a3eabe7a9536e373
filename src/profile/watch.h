// Watches: what the user wrote, and the instructions that it turns out to mean.
#pragma once

#include "flow/graph.h"

enum watch_form {
	WATCH_SYMBOL,  // name, plus `number`
	WATCH_LINE,    // name is the file, and `number` the line
	WATCH_OFFSET,  // name is the module
	WATCH_ADDRESS, // `number`
};

struct watch {
	const char *text;
	enum watch_form form;
	char *name;
	uint64_t number;
	VECTOR(uint32_t) sites;	      // values of the graph's `watched`
	struct ptsight_error problem; // why a likely place was no site
};

struct watches {
	VECTOR(struct watch) all;
	uint32_t site_count;
	struct map searched; // the ids of modules
};

/** Adds the watch that @text, which must outlast it, describes. Fails with EINVAL on bad syntax. */
int watches_add(struct watches *watches, const char *text, struct ptsight_error *error);

/** Finds sites in a new mapping, and has the graph start blocks there. False without memory. */
bool watches_resolve(struct watches *watches, struct graph *graph, const struct mapping *mapping);

/** Likewise for a new name of generated code. */
bool watches_resolve_name(struct watches *watches, struct graph *graph,
			  const struct jit_name *name);

/** Says why @watch has no site, and suggests names that are near. */
int watch_explain(const struct watch *watch, struct modules *modules, struct ptsight_error *error);

void watches_fini(struct watches *watches);
