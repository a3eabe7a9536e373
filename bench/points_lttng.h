// The provider of LTTng-UST's tracepoint in points.c. That library reads this file several times.
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER bench
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "points_lttng.h"

#if !defined(POINTS_LTTNG_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define POINTS_LTTNG_H
#include <lttng/tracepoint.h>

LTTNG_UST_TRACEPOINT_EVENT(bench, point, LTTNG_UST_TP_ARGS(long, turn, long, sum),
			   LTTNG_UST_TP_FIELDS(lttng_ust_field_integer(long, turn, turn)
						       lttng_ust_field_integer(long, sum, sum)))
#endif

#include <lttng/tracepoint-event.h>
