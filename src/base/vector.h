// A growable array. All zeros is an empty vector; growing moves the items.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define VECTOR(type)             \
	struct {                 \
		type *items;     \
		size_t count;    \
		size_t capacity; \
	}

/** Strings that it does not own. */
struct names {
	VECTOR(const char *) all;
};

bool vector_grow(void *items_pointer, size_t *capacity, size_t needed, size_t item_size);

/** Makes room for @needed items in all; false if memory ran out. */
#define vector_reserve(vector, needed)     \
	((needed) <= (vector)->capacity || \
	 vector_grow(&(vector)->items, &(vector)->capacity, needed, vector_item_size(vector)))

#define vector_item_size(vector) sizeof(__typeof__(*(vector)->items))

/** Appends an item; false if memory ran out. */
#define vector_push(vector, ...)                        \
	(vector_reserve(vector, (vector)->count + 1) && \
	 ((vector)->items[(vector)->count++] = (__VA_ARGS__), true))

/** Appends copies of @more items; false if memory ran out. */
#define vector_append(vector, from, more)                                                    \
	(!(more) ||                                                                          \
	 (vector_reserve(vector, (vector)->count + (more)) &&                                \
	  (memcpy((vector)->items + (vector)->count, from, (more)*vector_item_size(vector)), \
	   (vector)->count += (more), true)))

/** Appends items of all zeros, up to @needed in all; false if memory ran out. */
#define vector_extend(vector, needed)                                       \
	((vector)->count >= (needed) ||                                     \
	 (vector_reserve(vector, needed) &&                                 \
	  (memset((vector)->items + (vector)->count, 0,                     \
		  ((needed) - (vector)->count) * vector_item_size(vector)), \
	   (vector)->count = (needed), true)))

#define vector_last(vector) (&(vector)->items[(vector)->count - 1])

/** Loops with @item pointing at each item in turn. */
#define vector_each(item, vector)                                                                  \
	for (__auto_type item = (vector)->items; item && item < (vector)->items + (vector)->count; \
	     item++)

#define vector_sort(vector, compare)                                                      \
	do {                                                                              \
		if ((vector)->items)                                                      \
			qsort((vector)->items, (vector)->count, vector_item_size(vector), \
			      compare);                                                   \
	} while (0)

/** As vector_sort(), for a comparison that also takes @context. */
#define vector_sort_with(vector, compare, context)                                          \
	do {                                                                                \
		if ((vector)->items)                                                        \
			qsort_r((vector)->items, (vector)->count, vector_item_size(vector), \
				compare, (void *)(context));                                \
	} while (0)

/** For qsort_r(): orders items by the 64-bit number that lies @offset bytes into them. */
int compare_numbers_at(const void *one, const void *other, void *offset);

/** Sorts by @field, a uint64_t. */
#define vector_sort_by(vector, field) \
	vector_sort_with(vector, compare_numbers_at, offsetof(__typeof__(*(vector)->items), field))

/** Yields how many items have @field <= @key, in a vector that is sorted by that field. */
#define vector_upper_bound(vector, field, key)                       \
	({                                                           \
		size_t low_ = 0, high_ = (vector)->count;            \
		while (low_ < high_) {                               \
			size_t middle_ = low_ + (high_ - low_) / 2;  \
			if ((vector)->items[middle_].field <= (key)) \
				low_ = middle_ + 1;                  \
			else                                         \
				high_ = middle_;                     \
		}                                                    \
		low_;                                                \
	})

/** Inserts an item before index @at; false if memory ran out. */
#define vector_insert(vector, at, ...)                                                  \
	({                                                                              \
		size_t at_ = (at);                                                      \
		vector_reserve(vector, (vector)->count + 1) &&                          \
			(memmove((vector)->items + at_ + 1, (vector)->items + at_,      \
				 ((vector)->count++ - at_) * vector_item_size(vector)), \
			 (vector)->items[at_] = (__VA_ARGS__), true);                   \
	})

#define vector_remove(vector, at)                                   \
	memmove((vector)->items + (at), (vector)->items + (at) + 1, \
		(--(vector)->count - (at)) * vector_item_size(vector))

/** Removes the first @number items. */
#define vector_drop(vector, number)                                                        \
	do {                                                                               \
		size_t dropped_ = (number);                                                \
		if (dropped_)                                                              \
			memmove((vector)->items, (vector)->items + dropped_,               \
				((vector)->count -= dropped_) * vector_item_size(vector)); \
	} while (0)

#define vector_fini(vector) (free((vector)->items), memset(vector, 0, sizeof(*(vector))))

/** For AUTO(vector): the items come first in every vector. */
static inline void auto_vector(void *vector)
{
	free(*(void **)vector);
}
