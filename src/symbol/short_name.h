// Short names for people: without a return type, and with arguments and parameters folded, as in
// std::vector<..>::push_back(..). Names that would then look alike keep the words that differ.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define FOLD_MARK ".."

/**
 * Stores in @shorts a new string for each of @names that has brackets, and otherwise NULL. Unlike
 * names get unlike strings, whatever their order. Returns false without memory.
 */
bool names_shorten(const char *const *names, size_t count, char **shorts);

/** Tells whether @typed could be the short name of @name. */
bool short_name_matches(const char *name, const char *typed);

/** Moves *@at past a scope that no source names, such as an inline or an anonymous namespace. */
void skip_hidden_scope(const char **at);

/** Returns where the last part of a qualified @name starts, which is the one that says most. */
const char *name_last_part(const char *name);

/** As text_fit(), but a qualified name that is too wide first loses its outer scopes. */
const char *name_fit(char *buffer, size_t size, const char *name, size_t columns);
