// Folding demangled names of C++, Rust, D and Go. It goes by their brackets, and needs no grammar.
#include "symbol/short_name.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "base/vector.h"

#define UNFOLDED_BYTES 40 // a name up to this long keeps its arguments
#define NUMBER_BYTES 24

static bool is_in_identifier(char byte)
{
	return isalnum((unsigned char)byte) || byte == '_' || byte & 0x80;
}

/** A word is a qualified name or a number, with any marks of a pointer or a reference. */
static bool is_in_word(char byte)
{
	return is_in_identifier(byte) || (byte && strchr(":#$*&-.", byte));
}

/** Returns the end of the token at @at, which is one byte if that is a bracket. */
static const char *skip_token(const char *at)
{
	static const char *const operators[] = { "<<=", ">>=", "<=>", "<<", ">>", "<=", ">=",
						 "->",	"()",  "[]",  "<",  ">",  " " };
	const char *end = at;
	while (is_in_identifier(*end))
		end++;
	if (end - at == strlen("operator") && starts_with(at, "operator"))
		for (size_t i = 0; i < ARRAY_SIZE(operators); i++)
			if (scan_word(&end, operators[i]))
				break;
	return end > at ? end : at + (starts_with(at, "->") ? 2 : 1);
}

static bool opens_group(char byte)
{
	return byte == '<' || byte == '(' || byte == '[';
}

/** Returns the bracket that closes the one at @opening, or the end of the text. */
static const char *find_closing(const char *opening)
{
	// Between round or square brackets, and after one of an expression, < and > may compare.
	size_t angles = 0, others = 0;
	const char *at = opening;
	for (const char *last = at; *at; last = at, at = skip_token(at)) {
		if (*at == '(' || *at == '[')
			others++;
		else if (others)
			others -= *at == ')' || *at == ']';
		else if (*at == '<')
			angles += *last != ')';
		else
			angles -= *at == '>';
		if (!angles && !others)
			break;
	}
	return at;
}

static const char *skip_token_or_group(const char *at)
{
	const char *end = opens_group(*at) ? find_closing(at) : at;
	return *end ? skip_token(end) : end;
}

/** Only the name of an instance of a function template starts with one. */
static const char *skip_return_type(const char *name)
{
	const char *start = name, *found = name;
	if (strstr(name, "thunk to "))
		return name;
	for (const char *at = name, *last = at; *at; last = at, at = skip_token_or_group(at)) {
		if (*at == ' ' && !strchr("<[&", at[1]) && !starts_with(at, " const::"))
			start = at + 1;
		else if (starts_with(at, "operator ")) // a conversion, whose type may have spaces
			break;
		else if (*at == '(' && *last == '<')
			found = start;
	}
	return found;
}

void skip_hidden_scope(const char **at)
{
	if (!scan_word(at, "__cxx11::") && !scan_word(at, "__1::"))
		scan_word(at, "(anonymous namespace)::");
}

/** Returns a copy without the return type, hidden scopes and ABI tags. */
static char *strip(const char *name)
{
	char *copy = malloc(strlen(name) + 1), *out = copy;
	for (const char *at = skip_return_type(name); copy && *at;) {
		const char *start = at;
		skip_hidden_scope(&at);
		if (starts_with(at, "[abi:"))
			at = skip_token_or_group(at);
		if (at == start) {
			at = skip_token(at);
			out = mempcpy(out, start, (size_t)(at - start));
		}
	}
	if (copy)
		*out = '\0';
	return copy;
}

/** Brackets stay open that are no arguments: Rust's <T as Trait>, Go's .(*T), and [clone .cold]. */
static bool folds_at(const char *name, const char *at)
{
	return opens_group(*at) && at > name && !strchr(*at == '<' ? "<" : " .<&*", at[-1]);
}

struct entry {
	const char *name;
	char *text; // stripped
	bool *kept; // by byte of that: whether a word starts there that tells it apart; or NULL
	char **result;
};

static char *put_kept_words(char *out, const struct entry *entry, const char *at, const char *end,
			    bool qualifies)
{
	for (; entry->kept && at < end; at++) {
		if (!entry->kept[at - entry->text])
			continue;
		const char *word = at;
		for (; is_in_word(*at); at++)
			if (!qualifies && starts_with(at, "::"))
				word = at + 2;
		out = stpcpy(mempcpy(out, word, (size_t)(at - word)), FOLD_MARK);
	}
	return out;
}

/** Replaces the entry's result. Only with @qualifies do its kept words have their scopes. */
static bool fold(const struct entry *entry, bool qualifies)
{
	const char *name = entry->text;
	bool is_long = strlen(name) > UNFOLDED_BYTES;
	free(*entry->result);
	char *out = *entry->result = malloc(3 * strlen(name) + NUMBER_BYTES);
	for (const char *at = name; out && *at;) {
		const char *end = is_long && folds_at(name, at) ? find_closing(at) : at;
		if (*end && end > at + 1) {
			*out++ = *at;
			out = put_kept_words(stpcpy(out, FOLD_MARK), entry, at, end, qualifies);
			at = end;
		}
		end = skip_token(at);
		out = mempcpy(out, at, (size_t)(end - at));
		at = end;
	}
	if (out)
		*out = '\0';
	return out != NULL;
}

static void keep_word_at(const struct entry *entry, size_t offset)
{
	const char *at = entry->text + offset;
	if (is_in_word(*at))
		while (at > entry->text && is_in_word(at[-1]))
			at--;
	at += strspn(at, " ,<([{");
	entry->kept[at - entry->text] = is_in_word(*at);
}

/** Keeps a word of each of these, which are sorted by their texts, wherever their ways part. */
static void keep_differences(const struct entry *first, const struct entry *end)
{
	size_t common = 0;
	while (first->text[common] && first->text[common] == end[-1].text[common])
		common++;
	if (first->text[common] == end[-1].text[common])
		return;
	for (const struct entry *from = first, *to = first; from < end; from = to) {
		for (; to < end && to->text[common] == from->text[common]; to++)
			keep_word_at(to, common);
		keep_differences(from, to);
	}
}

static int compare_entries(const void *one, const void *other)
{
	const struct entry *a = one, *b = other;
	return strcmp(*a->result, *b->result) ?: strcmp(a->text, b->text) ?: strcmp(a->name, b->name);
}

/** The ways to tell entries apart that look alike, in the order in which they are tried. */
enum remedy {
	KEEP_WORDS,
	QUALIFY_WORDS,
	ADD_NUMBERS,
};

static bool tell_apart(struct entry *first, struct entry *end, enum remedy remedy)
{
	size_t number = 1;
	for (struct entry *entry = first; entry < end; entry++) {
		if (remedy == KEEP_WORDS &&
		    !(entry->kept = calloc(strlen(entry->text) + 1, sizeof(bool))))
			return false;
		number += entry > first && strcmp(entry->name, entry[-1].name) != 0;
		if (remedy == ADD_NUMBERS && number > 1)
			sprintf(strchr(*entry->result, '\0'), " #%zu", number);
	}
	if (remedy == KEEP_WORDS)
		keep_differences(first, end);
	for (struct entry *entry = first; entry < end && remedy != ADD_NUMBERS; entry++)
		if (!fold(entry, remedy == QUALIFY_WORDS))
			return false;
	return true;
}

static bool settle_all(struct entry *first, struct entry *end, enum remedy remedy)
{
	qsort(first, (size_t)(end - first), sizeof(*first), compare_entries);
	for (struct entry *from = first, *to = first; from < end; from = to) {
		while (to < end && strcmp(*to->result, *from->result) == 0)
			to++;
		if (strcmp(from->name, to[-1].name) != 0 &&
		    (!tell_apart(from, to, remedy) ||
		     (remedy != ADD_NUMBERS && !settle_all(from, to, remedy + 1))))
			return false;
	}
	return true;
}

struct entries {
	VECTOR(struct entry) all;
};

static void auto_entries(struct entries *entries)
{
	vector_each(entry, &entries->all) {
		free(entry->text);
		free(entry->kept);
	}
	vector_fini(&entries->all);
}

bool names_shorten(const char *const *names, size_t count, char **shorts)
{
	AUTO(entries) struct entries entries = { 0 };
	memset(shorts, 0, count * sizeof(*shorts));
	for (size_t i = 0; i < count; i++) {
		if (!strpbrk(names[i], "<(["))
			continue;
		AUTO(free) char *text = strip(names[i]);
		struct entry entry = { names[i], text, .result = &shorts[i] };
		if (!text || !fold(&entry, false) || !vector_push(&entries.all, entry))
			return false;
		text = NULL;
	}
	struct entry *first = entries.all.items;
	return !first || settle_all(first, first + entries.all.count, KEEP_WORDS);
}

/** Passes over a folded group of @typed, if its kept words are in the group of @name too. */
static bool skip_groups(const char **name, const char **typed)
{
	const char *end = find_closing(*name), *typed_end = find_closing(*typed);
	const char *at = *name, *word = *typed + 1 + strlen(FOLD_MARK);
	for (const char *mark; at && (mark = strstr(word, FOLD_MARK)) && mark < typed_end;
	     word = mark + strlen(FOLD_MARK))
		at = memmem(at, (size_t)(end - at), word, (size_t)(mark - word));
	*name = end;
	*typed = typed_end;
	return at && *end;
}

bool short_name_matches(const char *name, const char *typed)
{
	AUTO(free) char *text = strpbrk(typed, "<([") && strpbrk(name, "<([") ? strip(name) : NULL;
	const char *at = text;
	for (; at && *at && *at == *typed; at++, typed++)
		if (opens_group(*at) && starts_with(typed + 1, FOLD_MARK) &&
		    (!skip_groups(&at, &typed) || *at != *typed))
			return false;
	return at && !*at && (!*typed || starts_with(typed, " #"));
}

/** Returns the next part of a qualified name, or NULL after the last. */
static const char *next_part(const char *part)
{
	for (const char *at = part; *at; at = skip_token_or_group(at))
		if (starts_with(at, "::") && at[2] != '<')
			return at + 2;
	return NULL;
}

const char *name_last_part(const char *name)
{
	// A lambda or a closure is known by the function that it is in.
	const char *last = name;
	for (const char *part = name; (part = next_part(part)) && *part != '{';)
		last = starts_with(part, "operator()") ? last : part;
	return last;
}

const char *name_fit(char *buffer, size_t size, const char *name, size_t columns)
{
	const char *part = name, *last = name_last_part(name);
	const size_t mark = strlen(FOLD_MARK);
	while (part < last && text_columns(part) + (part > name ? mark : 0) > columns)
		part = next_part(part);
	if (part == name || columns <= mark)
		return text_fit(buffer, size, name, columns);
	text_fit(stpcpy(buffer, FOLD_MARK), size - mark, part, columns - mark);
	return buffer;
}
