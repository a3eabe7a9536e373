// Tracepoints for C and C++ on x86-64 Linux, with GCC or Clang. There is no library to link.
//
//   PTSIGHT_POINT(lock_taken, thread, round);     // a name, and up to four integers
//   PTSIGHT_BEGIN(request, id); ... PTSIGHT_END(request, id);
//   PTSIGHT_EVENT(opened, PTSIGHT_I32(fd, fd), PTSIGHT_STRING(path, path));
//
// A site is a NOP until `ptsight record`, QEMU or gem5 records it. A point's arguments are always
// evaluated, and an event's fields only while it is recorded. All are safe in signal handlers.
// With PTSIGHT_DISABLE defined, none leaves a trace in the program, and none evaluates anything.
#ifndef PTSIGHT_TRACEPOINT_H
#define PTSIGHT_TRACEPOINT_H

#include <stddef.h>
#include <stdint.h>

#define PTSIGHT_POINT(...) PTSIGHT_LIGHT_("point", __VA_ARGS__)

/** A span lasts from its begin to the thread's next end of the same name. Spans may nest. */
#define PTSIGHT_BEGIN(...) PTSIGHT_LIGHT_("begin", __VA_ARGS__)
#define PTSIGHT_END(...) PTSIGHT_LIGHT_("end", __VA_ARGS__)

/** A name, and 1 to 12 of the fields below, of up to PTSIGHT_MAX_PAYLOAD_BYTES in all. */
#define PTSIGHT_EVENT(name, ...) \
	PTSIGHT_FULL_(PTSIGHT_JOIN_(ptsight_label_, __COUNTER__), name, __VA_ARGS__)

#define PTSIGHT_I8(name, value) (SCALAR, #name ":i8 ", int8_t, value)
#define PTSIGHT_I16(name, value) (SCALAR, #name ":i16 ", int16_t, value)
#define PTSIGHT_I32(name, value) (SCALAR, #name ":i32 ", int32_t, value)
#define PTSIGHT_I64(name, value) (SCALAR, #name ":i64 ", int64_t, value)
#define PTSIGHT_U8(name, value) (SCALAR, #name ":u8 ", uint8_t, value)
#define PTSIGHT_U16(name, value) (SCALAR, #name ":u16 ", uint16_t, value)
#define PTSIGHT_U32(name, value) (SCALAR, #name ":u32 ", uint32_t, value)
#define PTSIGHT_U64(name, value) (SCALAR, #name ":u64 ", uint64_t, value)
#define PTSIGHT_HEX(name, value) (SCALAR, #name ":x64 ", uint64_t, value) // a pointer too
#define PTSIGHT_DOUBLE(name, value) (SCALAR, #name ":f64 ", double, value)
#define PTSIGHT_STRING(name, text) (STRING, #name ":str ", char, text) // null is "(null)"

/** @type is one of i8 to i64, u8 to u64, f32 and f64, and must have the size of an item. */
#define PTSIGHT_ARRAY(name, type, items, count) \
	(ARRAY, #name ":" #type "[] ", ptsight_##type##_, items, count)

// The rest is how they work.

#include "tracepoint_format.h"

typedef int8_t ptsight_i8_;
typedef int16_t ptsight_i16_;
typedef int32_t ptsight_i32_;
typedef int64_t ptsight_i64_;
typedef uint8_t ptsight_u8_;
typedef uint16_t ptsight_u16_;
typedef uint32_t ptsight_u32_;
typedef uint64_t ptsight_u64_;
typedef float ptsight_f32_;
typedef double ptsight_f64_;

// PTSIGHT_SORT_ is 1 for an unsigned type of 64 bits, 2 for a floating one, and otherwise 0.
#ifdef __cplusplus
#define PTSIGHT_ASSERT_(truth, text) static_assert(truth, text)
extern "C++" {
template <typename T> char (&ptsight_sign_(T))[1];
char (&ptsight_sign_(unsigned long))[2];
char (&ptsight_sign_(unsigned long long))[2];
char (&ptsight_sign_(float))[3];
char (&ptsight_sign_(double))[3];
}
#define PTSIGHT_SORT_(value) (sizeof(ptsight_sign_(value)) - 1)
#else
#define PTSIGHT_ASSERT_(truth, text) _Static_assert(truth, text)
#define PTSIGHT_SORT_(value)                                                            \
	_Generic(1 ? (value) : 0, unsigned long : 1, unsigned long long : 1, float : 2, \
		 double : 2, default : 0)
#endif

#define PTSIGHT_CAST_(type, value) ((type)(value))
#define PTSIGHT_PASTE_(a, b) a##b
#define PTSIGHT_JOIN_(a, b) PTSIGHT_PASTE_(a, b)
#define PTSIGHT_QUOTE_(text) #text
#define PTSIGHT_TEXT_(text) PTSIGHT_QUOTE_(text)
#define PTSIGHT_OPEN_(...) __VA_ARGS__
#define PTSIGHT_25TH_(a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, \
		      ...)                                                                       \
	y

// A point, by how many words it has.

#define PTSIGHT_LIGHT_(kind, ...)                                                                 \
	PTSIGHT_JOIN_(PTSIGHT_LIGHT_, PTSIGHT_25TH_(__VA_ARGS__, X, X, X, X, X, X, X, X, X, X, X, \
						    X, X, X, X, X, X, X, X, 4, 3, 2, 1, 0, ))     \
	(kind, __VA_ARGS__)

#define PTSIGHT_LIGHT_X(...)                                                                  \
	do {                                                                                  \
		PTSIGHT_ASSERT_(0, "a point takes at most four integers; use PTSIGHT_EVENT"); \
	} while (0)

#define PTSIGHT_LIGHT_0(kind, name) PTSIGHT_SITE_(, kind, name, "", "i"(0))
#define PTSIGHT_LIGHT_1(kind, name, a) \
	PTSIGHT_SITE_(PTSIGHT_TAKE_(0, a), kind, name, PTSIGHT_TYPE_(0), PTSIGHT_GIVE_(0, "S", a))
#define PTSIGHT_LIGHT_2(kind, name, a, b)                                          \
	PTSIGHT_SITE_(PTSIGHT_TAKE_(0, a) PTSIGHT_TAKE_(1, b), kind, name,         \
		      PTSIGHT_TYPE_(0) PTSIGHT_TYPE_(1), PTSIGHT_GIVE_(0, "S", a), \
		      PTSIGHT_GIVE_(1, "d", b))
#define PTSIGHT_LIGHT_3(kind, name, a, b, c)                                                   \
	PTSIGHT_SITE_(PTSIGHT_TAKE_(0, a) PTSIGHT_TAKE_(1, b) PTSIGHT_TAKE_(2, c), kind, name, \
		      PTSIGHT_TYPE_(0) PTSIGHT_TYPE_(1) PTSIGHT_TYPE_(2),                      \
		      PTSIGHT_GIVE_(0, "S", a), PTSIGHT_GIVE_(1, "d", b),                      \
		      PTSIGHT_GIVE_(2, "c", c))
#define PTSIGHT_LIGHT_4(kind, name, a, b, c, d)                                                    \
	PTSIGHT_SITE_(                                                                             \
		PTSIGHT_TAKE_(0, a) PTSIGHT_TAKE_(1, b) PTSIGHT_TAKE_(2, c)                        \
			PTSIGHT_TAKE_(last_, d) register uint64_t ptsight_word_3 __asm__("r8") =   \
				ptsight_word_last_;                                                \
		, kind, name, PTSIGHT_TYPE_(0) PTSIGHT_TYPE_(1) PTSIGHT_TYPE_(2) PTSIGHT_TYPE_(3), \
		PTSIGHT_GIVE_(0, "S", a), PTSIGHT_GIVE_(1, "d", b), PTSIGHT_GIVE_(2, "c", c),      \
		PTSIGHT_GIVE_(3, "r", d))

#define PTSIGHT_TAKE_(number, value)                                               \
	PTSIGHT_ASSERT_(PTSIGHT_SORT_(value) != 2,                                 \
			"a point takes integers and pointers; use PTSIGHT_EVENT"); \
	uint64_t ptsight_word_##number = PTSIGHT_CAST_(uint64_t, value);
#define PTSIGHT_GIVE_(number, place, value) \
	place(ptsight_word_##number), [sign##number] "n"(PTSIGHT_SORT_(value) ? 'u' : 'i')
#define PTSIGHT_TYPE_(number) ":\"; .byte %c[sign" #number "]; .ascii \"64 "

// An event: a guard, which leads to code that lists the pieces of the fields, and a site there.

#define PTSIGHT_EACH_(macro, ...)                                                                \
	PTSIGHT_JOIN_(PTSIGHT_EACH_, PTSIGHT_25TH_(__VA_ARGS__, X, X, X, X, X, X, X, X, X, X, X, \
						   X, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, ))  \
	(macro, __VA_ARGS__)
#define PTSIGHT_EACH_X(macro, ...) macro##TOO_MANY
#define PTSIGHT_EACH_1(macro, field) PTSIGHT_APPLY_(macro, 1, PTSIGHT_OPEN_ field)
#define PTSIGHT_EACH_2(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 2, PTSIGHT_OPEN_ field) PTSIGHT_EACH_1(macro, __VA_ARGS__)
#define PTSIGHT_EACH_3(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 3, PTSIGHT_OPEN_ field) PTSIGHT_EACH_2(macro, __VA_ARGS__)
#define PTSIGHT_EACH_4(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 4, PTSIGHT_OPEN_ field) PTSIGHT_EACH_3(macro, __VA_ARGS__)
#define PTSIGHT_EACH_5(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 5, PTSIGHT_OPEN_ field) PTSIGHT_EACH_4(macro, __VA_ARGS__)
#define PTSIGHT_EACH_6(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 6, PTSIGHT_OPEN_ field) PTSIGHT_EACH_5(macro, __VA_ARGS__)
#define PTSIGHT_EACH_7(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 7, PTSIGHT_OPEN_ field) PTSIGHT_EACH_6(macro, __VA_ARGS__)
#define PTSIGHT_EACH_8(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 8, PTSIGHT_OPEN_ field) PTSIGHT_EACH_7(macro, __VA_ARGS__)
#define PTSIGHT_EACH_9(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 9, PTSIGHT_OPEN_ field) PTSIGHT_EACH_8(macro, __VA_ARGS__)
#define PTSIGHT_EACH_10(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 10, PTSIGHT_OPEN_ field) PTSIGHT_EACH_9(macro, __VA_ARGS__)
#define PTSIGHT_EACH_11(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 11, PTSIGHT_OPEN_ field) PTSIGHT_EACH_10(macro, __VA_ARGS__)
#define PTSIGHT_EACH_12(macro, field, ...) \
	PTSIGHT_APPLY_(macro, 12, PTSIGHT_OPEN_ field) PTSIGHT_EACH_11(macro, __VA_ARGS__)
#define PTSIGHT_APPLY_(...) PTSIGHT_APPLY_TO_(__VA_ARGS__)
#define PTSIGHT_APPLY_TO_(macro, number, shape, ...) \
	macro##shape(ptsight_field_##number, __VA_ARGS__)

#define PTSIGHT_NAME_SCALAR(variable, text, ...) text
#define PTSIGHT_NAME_STRING(variable, text, ...) text
#define PTSIGHT_NAME_ARRAY(variable, text, ...) text
#define PTSIGHT_NAME_TOO_MANY

#define PTSIGHT_HOLD_SCALAR(variable, text, type, value) \
	const type variable = PTSIGHT_CAST_(type, value);
#define PTSIGHT_HOLD_STRING(variable, text, type, value) \
	const char *variable = (value);                  \
	variable = variable ? variable : "(null)";
#define PTSIGHT_HOLD_ARRAY(variable, text, type, items, count)                                   \
	PTSIGHT_ASSERT_(sizeof(*(items)) == sizeof(type), "an array's items have another type"); \
	const void *variable = (items);                                                          \
	const uint64_t variable##_wanted = PTSIGHT_CAST_(uint64_t, count);                       \
	const uint32_t variable##_count =                                                        \
		PTSIGHT_CAST_(uint32_t, variable##_wanted >> 32 ? ~0u : variable##_wanted);
#define PTSIGHT_HOLD_TOO_MANY PTSIGHT_ASSERT_(0, "an event takes at most twelve fields");

#define PTSIGHT_LIST_SCALAR(variable, text, type, ...) { &variable, sizeof(type) },
#define PTSIGHT_LIST_STRING(variable, ...) { variable, __builtin_strlen(variable) + 1 },
#define PTSIGHT_LIST_ARRAY(variable, text, type, ...) \
	{ &variable##_count, sizeof(uint32_t) }, { variable, variable##_count * sizeof(type) },
#define PTSIGHT_LIST_TOO_MANY \
	{                     \
		0, 0          \
	}

// Up to four numbers go in registers instead, as a point's do.
#define PTSIGHT_WEIGH_SCALAR(...) 1 +
#define PTSIGHT_WEIGH_STRING(...) PTSIGHT_MAX_WORDS + 1 +
#define PTSIGHT_WEIGH_ARRAY(...) PTSIGHT_MAX_WORDS + 1 +
#define PTSIGHT_WEIGH_TOO_MANY

#define PTSIGHT_WORD_SCALAR(variable, text, type, ...) ptsight_word_of_(&variable, sizeof(type)),
#define PTSIGHT_WORD_STRING(...)
#define PTSIGHT_WORD_ARRAY(...)
#define PTSIGHT_WORD_TOO_MANY

static inline __attribute__((always_inline, no_instrument_function)) uint64_t
ptsight_word_of_(const void *number, size_t size)
{
	uint64_t word = 0;
	__builtin_memcpy(&word, number, size); // NOLINT(bugprone-signal-handler): it is one move
	return word;
}

#define PTSIGHT_SHORT_(name, ...)                                                              \
	const uint64_t ptsight_words_[] = { PTSIGHT_EACH_(PTSIGHT_WORD_, __VA_ARGS__) 0, 0, 0, \
					    0 };                                               \
	PTSIGHT_SITE_(register uint64_t ptsight_word_3 __asm__("r8") = ptsight_words_[3];      \
		      , "short", name, PTSIGHT_EACH_(PTSIGHT_NAME_, __VA_ARGS__),              \
		      "S"(ptsight_words_[0]), "d"(ptsight_words_[1]), "c"(ptsight_words_[2]),  \
		      "r"(ptsight_word_3))

#define PTSIGHT_FULL_(label, name, ...)                                                        \
	do {                                                                                   \
		PTSIGHT_GUARD_(label);                                                         \
		break;                                                                         \
	label:;                                                                                \
		PTSIGHT_EACH_(PTSIGHT_HOLD_, __VA_ARGS__)                                      \
		if (PTSIGHT_EACH_(PTSIGHT_WEIGH_, __VA_ARGS__) 0 <= PTSIGHT_MAX_WORDS) {       \
			PTSIGHT_SHORT_(name, __VA_ARGS__);                                     \
			break;                                                                 \
		}                                                                              \
		const struct ptsight_piece ptsight_pieces_[] = { PTSIGHT_EACH_(PTSIGHT_LIST_,  \
									       __VA_ARGS__) }; \
		PTSIGHT_SITE_(, "event", name, PTSIGHT_EACH_(PTSIGHT_NAME_, __VA_ARGS__),      \
			      "S"(ptsight_pieces_),                                            \
			      "d"(sizeof(ptsight_pieces_) / sizeof(*ptsight_pieces_)));        \
	} while (0)

#ifdef PTSIGHT_DISABLE

#define PTSIGHT_GUARD_(label) \
	if (0)                \
	goto label
#define PTSIGHT_SITE_(declarations, kind, name, fields, ...)      \
	do {                                                      \
		if (0) {                                          \
			declarations __asm__("" : : __VA_ARGS__); \
		}                                                 \
	} while (0)

#else

/** The NOP that points at a struct ptsight_site, and the start of that. */
#define PTSIGHT_MARK_(target)                                    \
	"990: .byte 0x0f, 0x1f, 0x84, 0x47; .long 991f - 990b\n" \
	".pushsection ptsight_sites, \"a?\", @progbits\n"        \
	".balign 4; 991: .long 990b - 991b, " target "\n"

#define PTSIGHT_GUARD_(label) \
	__asm__ goto(PTSIGHT_MARK_("%l0 - 991b") ".byte 0; .balign 4; .popsection" : : : : label)

#define PTSIGHT_SITE_(declarations, kind, name, fields, ...)                                     \
	do {                                                                                     \
		declarations __asm__ volatile(                                                   \
			PTSIGHT_MARK_("0") ".ascii \"" kind "\\t" #name "\\t" __FILE__           \
					   ":" PTSIGHT_TEXT_(                                    \
						   __LINE__) "\\t" fields "\"\n"                 \
							     ".byte 0; .balign 4; .popsection\n" \
							     ".byte 0x66, 0x2e, 0x0f, 0x1f, "    \
							     "0x84, 0, 0, 0, 0, 0"               \
			:                                                                        \
			: __VA_ARGS__                                                            \
			: "rax", "rdi", "r9", "cc", "memory");                                   \
	} while (0)

#include "tracepoint_transport.h"

#endif
#endif
