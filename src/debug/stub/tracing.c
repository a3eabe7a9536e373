// The trace: GDB's btrace packets, and the `processor-trace` commands that LLDB's script passes on.
#include "debug/stub/parts.h"

#define MAX_MONITOR_PIECE 4096

struct numbered_threads {
	VECTOR(struct ptsight_thread) all;
};

/** Reads "INDEX=TID,INDEX=TID:". */
static bool read_numbering(struct request *request, struct numbered_threads *threads)
{
	do {
		struct ptsight_thread thread = { (uint32_t)strtoul(request->at, &request->at, 10) };
		if (!request_skip(request, "="))
			return false;
		thread.tid = (uint32_t)strtoul(request->at, &request->at, 10);
		if (!vector_push(&threads->all, thread))
			return false;
	} while (request_skip(request, ","));
	return request_skip(request, ":");
}

bool run_command(struct stub *stub, struct request *request, struct reply *reply)
{
	AUTO(vector) struct numbered_threads threads = { 0 };
	if (!request_skip(request, ":")) {
		reply_text(reply, "OK");
		return true;
	}
	size_t size;
	const char *command =
		read_numbering(request, &threads) ? request_hex(request, &size) : NULL;
	if (!command)
		return false;
	char *text = NULL;
	struct ptsight_error error;
	int status = ptsight_tracer_run(stub->run.tracer, command, threads.all.items,
					threads.all.count, &text, &error);
	reply_text(reply, status < 0 ? "err:" : "out:");
	reply_hex(reply, status < 0 ? error.message : text,
		  strlen(status < 0 ? error.message : text));
	ptsight_text_free(text);
	return true;
}

static void show(struct stub *stub, const char *text)
{
	for (size_t size; (size = strnlen(text, MAX_MONITOR_PIECE)); text += size) {
		AUTO(reply) struct reply output = { 0 };
		reply_text(&output, "O");
		reply_hex(&output, text, size);
		wire_send(&stub->wire, &output);
	}
}

/** GDB's own numbers for threads are not known here, so a command is for the one that halted. */
bool run_monitor_command(struct stub *stub, struct request *request, struct reply *reply)
{
	size_t size;
	char *text = NULL;
	struct ptsight_error error;
	struct ptsight_thread thread = { 1, (uint32_t)stub->run.event_tid };
	vector_each(each, &stub->run.threads.all)
		thread.index += each < find_thread(stub, stub->run.event_tid);
	int status = ptsight_tracer_run(stub->run.tracer, request_hex(request, &size), &thread, 1,
					&text, &error);
	show(stub, status < 0 ? error.message : text);
	show(stub, status < 0 ? "\n" : "");
	ptsight_text_free(text);
	reply_text(reply, "OK");
	return status == 0;
}

bool configure_btrace(struct stub *stub, struct request *request, struct reply *reply)
{
	reply_text(reply, "OK");
	return request_skip(request, "0x") && request_number(request, &stub->gdb_ring_bytes);
}

static bool put_outcome(int status, const struct ptsight_error *error, struct reply *reply)
{
	reply_format(reply, status < 0 ? "E.%s" : "OK", error->message);
	return true;
}

bool start_btrace(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	struct ptsight_error error = { 0 };
	struct run *run = &stub->run;
	map_remove(&run->trace_ends, (uint32_t)run->current_tid);
	return put_outcome(ptsight_tracer_start(run->tracer, (uint32_t)run->current_tid,
						stub->gdb_ring_bytes, &error),
			   &error, reply);
}

bool stop_btrace(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	struct ptsight_error error = { 0 };
	return put_outcome(
		ptsight_tracer_stop(stub->run.tracer, (uint32_t)stub->run.current_tid, &error),
		&error, reply);
}

/** GDB cannot join pieces of PT, so it gets all or, if nothing is new, nothing. */
bool describe_btrace(struct stub *stub, const char *annex, struct reply *reply)
{
	struct run *run = &stub->run;
	uint32_t tid = (uint32_t)run->current_tid;
	struct map_entry *known = map_ensure(&run->trace_ends, tid);
	if (!known || !tracer_ring_bytes(run->tracer, tid) || strcmp(annex, "delta") == 0)
		return false;
	struct ring_view packets = tracer_packets(run->tracer, tid);
	bool is_old = strcmp(annex, "new") == 0 && known->number == packets.offset + packets.size;
	known->number = packets.offset + packets.size;
	reply_text(reply, "<btrace version=\"1.0\">");
	if (!is_old && packets.size) {
		reply_text(reply, "<pt><raw>");
		reply_hex(reply, packets.bytes, packets.size);
		reply_text(reply, "</raw></pt>");
	}
	reply_text(reply, "</btrace>");
	return true;
}

bool describe_btrace_ring(struct stub *stub, const char *annex, struct reply *reply)
{
	(void)annex;
	uint64_t bytes = tracer_ring_bytes(stub->run.tracer, (uint32_t)stub->run.current_tid);
	reply_text(reply, "<btrace-conf version=\"1.0\">");
	if (bytes)
		reply_format(reply, "<pt size=\"0x%lx\"/>", bytes);
	reply_text(reply, "</btrace-conf>");
	return true;
}
