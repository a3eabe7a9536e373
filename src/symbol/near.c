// Edit distances between names.
#include "symbol/near.h"

#include "base/text.h"
#include "symbol/short_name.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

size_t name_span(const char *name, const char *stops)
{
	size_t length = 0;
	for (size_t depth = 0; name[length] && (depth || !strchr(stops, name[length])); length++) {
		if (strchr("<([", name[length]))
			depth++;
		else if (depth && strchr(">)]", name[length]))
			depth--;
	}
	return length;
}

/** Passes over template or generic arguments, or an ABI tag. Returns @at if none is there. */
static const char *skip_arguments(const char *at)
{
	const char *opening = at + (starts_with(at, "::<") ? 2 : 0);
	if (*opening != '<' && *opening != '[')
		return at;
	const char *end = opening + 1 + name_span(opening + 1, *opening == '<' ? ">" : "]");
	return *end ? end + 1 : at;
}

/** Tells whether @rest is only what compilers add to the name of a clone or a piece. */
static bool is_clone_suffix(const char *rest)
{
	static const char *const kinds[] = { "isra",	   "constprop", "part",	  "lto_priv",
					     "localalias", "llvm",	"__uniq", "specialized",
					     "argprom",	   "abi0" };
	while (*rest == '.') {
		size_t length = strcspn(++rest, ".");
		bool is_known = length && strspn(rest, "0123456789") == length;
		for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
			is_known |=
				strlen(kinds[i]) == length && strncmp(rest, kinds[i], length) == 0;
		if (!is_known)
			return false;
		rest += length;
	}
	return !*rest;
}

/** What is @typed may leave out any arguments, and then the parameters or a clone's suffix. */
static bool starts_with_name(const char *name, const char *typed)
{
	// Rust has the type of a method in brackets, which the source does not.
	const char *closing = *name == '<' && *typed != '<' ? skip_arguments(name++) - 1 : NULL;
	for (const char *at = name;;) {
		at += closing && at == closing;
		if (!starts_with(typed, "__") && *typed != '(')
			skip_hidden_scope(&at);
		const char *after = at > name ? skip_arguments(at) : at;
		if (after != at && (*typed != *at || (*at == ':' && !starts_with(typed, "::<"))))
			at = after;
		else if (!*typed)
			return at > name && (!closing || at > closing) &&
			       (*at == '(' || starts_with(at, " [clone .") || is_clone_suffix(at));
		else if (*typed++ != *at++)
			return false;
	}
}

bool name_matches(const char *name, const char *typed)
{
	if (short_name_matches(name, typed))
		return true;
	// The name of a function template starts with its return type.
	while (!starts_with_name(name, typed)) {
		if (!strchr(name, ' ')) // as nearly all symbols of C
			return false;
		name += name_span(name, " ");
		if (!*name || !strstr(++name, ">("))
			return false;
	}
	return true;
}

bool function_is_named(const struct modules *modules, uint32_t id, const char *typed)
{
	const char *symbol = modules->functions.items[id].symbol;
	return (symbol && strcmp(symbol, typed) == 0) ||
	       name_matches(function_name(modules, id), typed);
}

/** Levenshtein's distance, blind to case. Both lengths are below MAX_SUGGESTION_BYTES. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t row[MAX_SUGGESTION_BYTES];
	for (size_t k = 0; k <= b_length; k++)
		row[k] = k;
	for (size_t i = 1; i <= a_length; i++) {
		size_t diagonal = row[0]++;
		for (size_t k = 1; k <= b_length; k++) {
			size_t changed = diagonal + (tolower((unsigned char)a[i - 1]) !=
						     tolower((unsigned char)b[k - 1]));
			diagonal = row[k];
			row[k] = MIN(changed, MIN(row[k], row[k - 1]) + 1);
		}
	}
	return row[b_length];
}

/** Returns SIZE_MAX for a name that is not worth suggesting. */
static size_t distance_to(const char *wanted, const char *name)
{
	size_t wanted_length = strlen(wanted);
	size_t length = strchr(wanted, '(') ? strlen(name) : strcspn(name, "(");
	size_t tolerance = 1 + (wanted_length + 1) / 4;
	if (strlen(name) >= MAX_SUGGESTION_BYTES || wanted_length >= MAX_SUGGESTION_BYTES)
		return SIZE_MAX;
	if (length + tolerance >= wanted_length && length <= wanted_length + tolerance) {
		size_t distance = edit_distance(wanted, wanted_length, name, length);
		if (distance <= tolerance)
			return distance;
	}
	return wanted_length >= 3 && strcasestr(name, wanted) ? tolerance + length : SIZE_MAX;
}

void near_consider(struct near_names *near, const char *name)
{
	size_t distance = distance_to(near->wanted, name);
	size_t at = 0;
	for (; at < near->count && near->best[at].distance <= distance; at++)
		if (strcmp(near->best[at].name, name) == 0)
			return;
	if (distance == SIZE_MAX || at == MAX_SUGGESTIONS)
		return;
	near->count = MIN(near->count + 1, MAX_SUGGESTIONS);
	memmove(&near->best[at + 1], &near->best[at],
		(near->count - at - 1) * sizeof(near->best[0]));
	near->best[at].distance = distance;
	snprintf(near->best[at].name, sizeof(near->best[at].name), "%s", name);
}

void near_suggest(const struct near_names *near, struct ptsight_error *error)
{
	char list[MAX_SUGGESTIONS * (MAX_SUGGESTION_BYTES + 4)] = "";
	size_t count = near->count;
	while (count && near->best[count - 1].distance >= 2 * MAX(near->best[0].distance, 1))
		count--;
	for (size_t i = 0; i < count; i++) {
		size_t used = strlen(list);
		snprintf(list + used, sizeof(list) - used, "%s%s",
			 !i		 ? ""
			 : i + 1 < count ? ", "
					 : " or ",
			 near->best[i].name);
	}
	if (near->count)
		error_append(error, "did you mean %s?", list);
}
