// Small macros for all code, the freestanding runtime included.
#pragma once

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_DOWN(value, unit) ((value) / (unit) * (unit))
#define ALIGN_UP(value, unit) ALIGN_DOWN((value) + (unit)-1, unit)

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif

/** The three-way comparison that qsort() wants. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)

#define COLD __attribute__((cold, noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define PRINTF(at) __attribute__((format(printf, at, (at) + 1)))
#define FALLTHROUGH __attribute__((fallthrough))

#define PAGE_BYTES 4096ul
#define HUGE_PAGE_BYTES (2ul << 20)
#define CODE_LINE_BYTES 256ul // code that may change is stored in aligned lines of this size
#define NS_PER_SECOND 1000000000ul
#define NS_PER_MS 1000000ul
#define NS_PER_US 1000ul
#define PS_PER_NS 1000ul
