// LLDB's jLLDBTrace packets, by which its own `thread trace` commands decode our rings. They hold
// JSON; see "GDB Remote Protocol Extensions" in LLDB's manual.
#include "base/cleanup.h"
#include "base/json.h"
#include "debug/stub/parts.h"

#define TRACE_KIND "iptTrace"
#define CPU_KIND "procfsCpuInfo"

// LLDB refuses a CPU that libipt does not know. The errata of this one, Goldmont, bear only on
// overflows, of which the recorder has none.
static const char cpu_info[] =
	"vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 92\nstepping\t: 9\n";

static json_t *read_object(const struct request *request)
{
	return json_loadb(request->at, (size_t)(request->end - request->at), 0, NULL);
}

static bool put_outcome(int status, const struct ptsight_error *error, struct reply *reply)
{
	reply_text(reply, status < 0 ? "E01;" : "OK");
	if (status < 0)
		reply_hex(reply, error->message, strlen(error->message));
	return true;
}

/** Without a list of threads, a request is for the whole process. */
static size_t count_targets(const json_t *order)
{
	const json_t *tids = json_object_get(order, "tids");
	return json_is_array(tids) ? json_array_size(tids) : 1;
}

static uint32_t target_of(const json_t *order, size_t index)
{
	const json_t *tid = json_array_get(json_object_get(order, "tids"), index);
	return tid ? (uint32_t)json_integer_value(tid) : PTSIGHT_ALL_THREADS;
}

static int start_targets(struct ptsight_tracer *tracer, const json_t *order,
			 struct ptsight_error *error)
{
	if (json_is_true(json_object_get(order, "perCpuTracing")))
		return fail(error, ENOTSUP,
			    "the software recorder traces threads; leave out --per-cpu-tracing");
	uint64_t bytes = (uint64_t)json_integer_value(json_object_get(order, "iptTraceSize"));
	for (size_t i = 0; i < count_targets(order); i++)
		TRY(ptsight_tracer_start(tracer, target_of(order, i), bytes, error));
	return 0;
}

bool start_lldb_trace(struct stub *stub, struct request *request, struct reply *reply)
{
	struct ptsight_error error;
	AUTO(json) json_t *order = read_object(request);
	return order && put_outcome(start_targets(stub->run.tracer, order, &error), &error, reply);
}

bool stop_lldb_trace(struct stub *stub, struct request *request, struct reply *reply)
{
	struct ptsight_error error;
	AUTO(json) json_t *order = read_object(request);
	int status = 0;
	for (size_t i = 0; order && i < count_targets(order) && status == 0; i++)
		status = ptsight_tracer_stop(stub->run.tracer, target_of(order, i), &error);
	return order && put_outcome(status, &error, reply);
}

/** LLDB takes an empty reply for a packet that is unknown, so an empty ring is one PAD. */
static struct ring_view packets_of(const struct stub *stub, uint32_t tid)
{
	static const uint8_t pad = 0;
	struct ring_view packets = tracer_packets(stub->run.tracer, tid);
	return packets.size ? packets : (struct ring_view){ &pad, sizeof(pad) };
}

bool describe_lldb_traces(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	const char *between = "";
	reply_text(reply, "{\"usingCgroupFiltering\":false,\"tracedThreads\":[");
	vector_each(thread, &stub->run.threads.all) {
		uint32_t tid = (uint32_t)thread->tid;
		if (!tracer_ring_bytes(stub->run.tracer, tid))
			continue;
		reply_format(reply,
			     "%s{\"tid\":%u,\"binaryData\":[{\"kind\":\"" TRACE_KIND
			     "\",\"size\":%zu}]}",
			     between, tid, packets_of(stub, tid).size);
		between = ",";
	}
	reply_format(reply, "],\"processBinaryData\":[{\"kind\":\"" CPU_KIND "\",\"size\":%zu}]}",
		     strlen(cpu_info));
	return true;
}

bool read_lldb_trace(struct stub *stub, struct request *request, struct reply *reply)
{
	AUTO(json) json_t *order = read_object(request);
	const char *kind = json_string_value(json_object_get(order, "kind")) ?: "";
	uint32_t tid = (uint32_t)json_integer_value(json_object_get(order, "tid"));
	if (strcmp(kind, CPU_KIND) == 0) {
		reply_text(reply, cpu_info);
		return true;
	}
	if (strcmp(kind, TRACE_KIND) != 0 || !tracer_ring_bytes(stub->run.tracer, tid))
		return false;
	struct ring_view packets = packets_of(stub, tid);
	reply_bytes(reply, packets.bytes, packets.size);
	return true;
}
