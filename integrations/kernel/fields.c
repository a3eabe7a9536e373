// Probes that send an event's own fields. The kernel's headers are read several times, each time
// with another meaning for their macros, so that their TP_fast_assign fills one of our slots.
#include "parts.h"

#include <asm/syscall.h>
#include <linux/compat.h>
#include <linux/interrupt.h>
#include <linux/sched/signal.h>

// The helpers check what their callers in the kernel pass, which costs as much as a field.
#undef BUG_ON
#define BUG_ON(condition) ((void)0)

#define CREATE_TRACE_POINTS // some headers have helpers for TP_fast_assign under this
#include "groups.h"
#undef CREATE_TRACE_POINTS

/** As syscall_get_arguments(), but with no jump for a 64-bit call. */
static __always_inline void get_arguments(bool is_compat, struct pt_regs *regs,
					  unsigned long *arguments)
{
	if (unlikely(is_compat)) {
		syscall_get_arguments(current, regs, arguments);
		return;
	}
	arguments[0] = regs->di;
	arguments[1] = regs->si;
	arguments[2] = regs->dx;
	arguments[3] = regs->r10;
	arguments[4] = regs->r8;
	arguments[5] = regs->r9;
}
#define syscall_get_arguments(task, ...) get_arguments(__is_compat, __VA_ARGS__)

// Modules cannot call this, so the fields that it would fill are not described.
#define task_numa_group_id(task) 0
#define UNKNOWN_FIELDS "ngid"

// What all readings have in common.
#define TRACE_HEADER_MULTI_READ
#undef DECLARE_TRACE
#undef DECLARE_TRACE_CONDITION
#undef DECLARE_EVENT_CLASS
#undef DEFINE_EVENT
#undef DEFINE_EVENT_NOP
#undef TRACE_EVENT
#undef TRACE_EVENT_FN
#undef TRACE_EVENT_SYSCALL
#define DECLARE_TRACE(...)
#define DECLARE_TRACE_CONDITION(...)
#define DEFINE_EVENT(...)
#define DEFINE_EVENT_NOP(...)
#define TRACE_EVENT(name, proto, args, fields, assign, print)                                    \
	DECLARE_EVENT_CLASS(name, PARAMS(proto), PARAMS(args), PARAMS(fields), PARAMS(assign), ) \
	DEFINE_EVENT(name, name, , )
#define TRACE_EVENT_FN(name, proto, args, fields, assign, ...) \
	TRACE_EVENT(name, PARAMS(proto), PARAMS(args), PARAMS(fields), PARAMS(assign), )
#define TRACE_EVENT_SYSCALL(name, proto, args, fields, assign, ...) \
	TRACE_EVENT(name, PARAMS(proto), PARAMS(args), PARAMS(fields), PARAMS(assign), )
#define TP_STRUCT__entry(...) __VA_ARGS__
#define TP_fast_assign(...) __VA_ARGS__
#define __perf_count(count) (count)
#define __perf_task(task) (task)

// The first: the payload of each class of events. The text of its strings follows it.

struct location {
	u16 offset, size;
};

#define __field(type, item) type item;
#define __array(type, item, count) type item[count];
#define __string(item, text) struct location item;
#define DECLARE_EVENT_CLASS(class, proto, args, fields, ...) \
	struct payload_##class                               \
	{                                                    \
		fields                                       \
	};
#include "groups.h"
#undef __field
#undef __array
#undef __string
#undef DECLARE_EVENT_CLASS

// The second: whether it is small and fixed, so that gem5 can have it in registers.

#define MAX_SUMMED_BYTES (3 * SUM_BYTES)
#define __field(type, item)
#define __array(type, item, count)
#define __string(item, text) &&false
#define DECLARE_EVENT_CLASS(class, proto, args, fields, ...)                                 \
	enum {                                                                               \
		is_small_##class = sizeof(struct payload_##class) <= MAX_SUMMED_BYTES fields \
	};
#include "groups.h"
#undef __field
#undef __array
#undef __string
#undef DECLARE_EVENT_CLASS

// The third: the fields of its definition.

static void add_field(struct definition *definition, const char *name, const char *type,
		      size_t item_bytes, size_t count, size_t offset)
{
	if (strstr(name, UNKNOWN_FIELDS))
		return;
	definition_add(definition, "%s:%s", name, type);
	if (!type[1])
		definition_add(definition, "%zu", item_bytes * BITS_PER_BYTE);
	if (count)
		definition_add(definition, "[%zu]", count);
	definition_add(definition, "@%zu ", offset);
}

#define IS_POINTER(type) (__builtin_classify_type((type)0) == __builtin_classify_type(NULL))
#define LETTER(type) (IS_POINTER(type) ? "x" : is_signed_type(type) ? "i" : "u")
#define ADD_FIELD(item, ...) add_field(definition, #item, __VA_ARGS__, offsetof(payload, item));

#define __field(type, item) ADD_FIELD(item, LETTER(type), sizeof(type), 0)
#define __array(type, item, count) \
	ADD_FIELD(item, __same_type(type, char) ? "char" : LETTER(type), sizeof(type), count)
#define __string(item, text) ADD_FIELD(item, "char[loc]", 1, 0)
#define DECLARE_EVENT_CLASS(class, proto, args, fields, ...)         \
	static void describe_##class(struct definition * definition) \
	{                                                            \
		typedef struct payload_##class payload;              \
		fields                                               \
	}
#include "groups.h"
#undef __field
#undef __array
#undef __string
#undef DECLARE_EVENT_CLASS

// The fourth: its probes.

static const char *text_or_null(const char *text)
{
	return text ?: "(null)";
}

/** Places @text at @end in the payload, and returns the new end. */
static size_t locate(struct location *location, size_t end, const char *text)
{
	size_t size = strlen(text_or_null(text)) + 1;
	*location = (struct location){ end, size };
	return end + size;
}

/** The text may have changed since it was measured. */
static void copy_text(void *payload, struct location location, const char *text)
{
	strscpy(payload + location.offset, text_or_null(text), location.size);
}

static __always_inline void commit(struct ptsight_record *record, void *head, size_t size)
{
	if (unlikely(size > PTSIGHT_MAX_PAYLOAD_BYTES))
		commit_too_large(record);
	else
		ptsight_commit(record, (u64)head >> 32, size, current);
}

#define __field(type, item)
#define __array(type, item, count)
#define __string(item, text)                \
	const char *__text_##item = (text); \
	__size = locate(&entry->item, __size, __text_##item);
#define __entry entry
#define __assign_str(item, ...) \
	copy_text(entry, entry->item, __text_##item); // one argument from 6.10
// Each m5_sum fills the payload anew. The compiler keeps only its words, and so spills no register.
#define DECLARE_EVENT_CLASS(class, proto, args, fields, assign, print)                             \
	static __always_inline size_t fill_##class(struct payload_##class * entry,                 \
						   bool __is_compat, proto)                        \
	{                                                                                          \
		size_t __size = sizeof(*entry);                                                    \
		fields;                                                                            \
		if (likely(__size <= PTSIGHT_MAX_PAYLOAD_BYTES)) {                                 \
			assign;                                                                    \
		}                                                                                  \
		return __size;                                                                     \
	}                                                                                          \
	static void probe_##class(void *__head, proto)                                             \
	{                                                                                          \
		probe_begin();                                                                     \
		struct ptsight_record *__record = ptsight_reserve();                               \
		if (__record)                                                                      \
			commit(__record, __head,                                                   \
			       fill_##class((void *)(__record + 1), in_ia32_syscall(), args));     \
		probe_end();                                                                       \
	}                                                                                          \
	static __always_inline void sum_part_##class(u64 __head, u64 __stamp, size_t __offset,     \
						     bool __is_compat, proto)                      \
	{                                                                                          \
		struct payload_##class __payload = {};                                             \
		if (!is_small_##class || __offset >= sizeof(__payload))                            \
			return;                                                                    \
		barrier();                                                                         \
		fill_##class(&__payload, __is_compat, args);                                       \
		sum_from(__head - (__offset + SUM_BYTES >= sizeof(__payload)) * PTSIGHT_HEAD_MORE, \
			 &__payload, sizeof(__payload), __offset, __stamp);                        \
	}                                                                                          \
	static __maybe_unused void sum_##class(void *__data, proto)                                \
	{                                                                                          \
		u64 __head = head_here((u64)__data);                                               \
		const u64 __stamp = ptsight_stamp_of(current);                                     \
		const bool __is_compat = in_ia32_syscall();                                        \
		sum_part_##class(__head, __stamp, 0, __is_compat, args);                           \
		sum_part_##class(__head, __stamp, SUM_BYTES, __is_compat, args);                   \
		sum_part_##class(__head, __stamp, 2 * SUM_BYTES, __is_compat, args);               \
	}
#include "groups.h"
#undef DECLARE_EVENT_CLASS
#undef DEFINE_EVENT

// The last: the events of each class.

static bool matches(const struct known_event *event, const char *group, const char *name)
{
	return strcmp(event->group, group) == 0 || strcmp(event->name, name) == 0;
}

#define DECLARE_EVENT_CLASS(...)
#define DEFINE_EVENT(class, event, ...)                                           \
	{                                                                         \
		static const struct known_event                                   \
			known = { __stringify(TRACE_SYSTEM),                      \
				  #event,                                         \
				  probe_##class,                                  \
				  is_small_##class ? sum_##class : probe_##class, \
				  sizeof(struct payload_##class),                 \
				  describe_##class };                             \
		if (matches(&known, group, name))                                 \
			return &known;                                            \
	}

/** The headers declare things between their events, so they cannot fill an array. */
static const struct known_event *find(const char *group, const char *name)
{
#include "groups.h"
	return NULL;
}

const struct known_event *known_event_find(const char *name)
{
	return find("", name);
}

bool known_group_exists(const char *group)
{
	return find(group, "") != NULL;
}
