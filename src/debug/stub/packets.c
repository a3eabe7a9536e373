// Which packet means what, and those that only describe the stub and the process.
#include <limits.h>

#include "debug/stub/parts.h"
#include "record/proc.h"

static bool tell_features(struct stub *stub, struct request *request, struct reply *reply)
{
	stub->names_processes = strstr(request->at, "multiprocess+");
	stub->knows_breakpoints = strstr(request->at, "swbreak+");
	stub->follows_exec = strstr(request->at, "exec-events+");
	reply_format(reply,
		     "PacketSize=%x;QStartNoAckMode+;QPassSignals+;multiprocess+;swbreak+;"
		     "QCatchSyscalls+;vContSupported+;qXfer:features:read+;qXfer:auxv:read+;qXfer:"
		     "threads:read+;"
		     "qXfer:exec-file:read+;qXfer:siginfo:read+;Qbtrace:pt+;Qbtrace:off+;"
		     "Qbtrace-conf:pt:size+;qXfer:btrace:read+;qXfer:btrace-conf:read+%s",
		     MAX_PACKET_TEXT_BYTES, stub->follows_exec ? ";exec-events+" : "");
	return true;
}

static bool stop_acknowledging(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	stub->wire.acknowledges = false;
	reply_text(reply, "OK");
	return true;
}

/** Only LLDB asks. Any triple but its own would make it take the process for a remote one. */
static bool describe_host(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	stub->is_lldb = true;
	reply_text(reply,
		   "ostype:linux;endian:little;ptrsize:8;watchpoint_exceptions_received:after;");
	return true;
}

static bool describe_process(struct stub *stub, struct request *request, struct reply *reply)
{
	reply_format(reply, "pid:%x;", stub->run.pid);
	return describe_host(stub, request, reply);
}

static bool describe_auxv(struct stub *stub, const char *annex, struct reply *reply)
{
	(void)annex;
	char bytes[PAGE_BYTES];
	AUTO(file) FILE *file = proc_open(stub->run.current_tid, "auxv");
	reply_bytes(reply, bytes, file ? fread(bytes, 1, sizeof(bytes), file) : 0);
	return file != NULL;
}

static bool describe_program(struct stub *stub, const char *annex, struct reply *reply)
{
	(void)annex;
	char path[PATH_MAX];
	reply_text(reply, proc_program(stub->run.current_tid, path));
	return *path;
}

static bool make_document(struct stub *stub, const char *name, const char *annex)
{
	static const struct {
		const char *name;
		document *describe;
	} documents[] = {
		{ "features", describe_registers },
		{ "threads", describe_threads },
		{ "auxv", describe_auxv },
		{ "exec-file", describe_program },
		{ "siginfo", describe_signal },
		{ "btrace", describe_btrace },
		{ "btrace-conf", describe_btrace_ring },
	};
	auto_reply(&stub->document);
	stub->document.failed = false;
	for (size_t i = 0; i < (stub->run.pid ? ARRAY_SIZE(documents) : 2); i++)
		if (strcmp(name, documents[i].name) == 0)
			return documents[i].describe(stub, annex, &stub->document) &&
			       !stub->document.failed;
	return false;
}

/** Answers "NAME:read:ANNEX:OFFSET,SIZE". A trace is made only when its start is asked for. */
static bool read_document(struct stub *stub, struct request *request, struct reply *reply)
{
	char *rest = request->at;
	const char *name = strsep(&rest, ":"), *way = strsep(&rest, ":"),
		   *annex = strsep(&rest, ":");
	uint64_t offset, size;
	request->at = rest;
	if (!rest || strcmp(way, "read") != 0 || !request_pair(request, &offset, &size) ||
	    ((!offset || strcmp(name, "btrace") != 0) && !make_document(stub, name, annex)) ||
	    offset > stub->document.bytes.count)
		return false;
	size_t left = stub->document.bytes.count - offset;
	reply_text(reply, size < left ? "m" : "l");
	if (left)
		reply_bytes(reply, stub->document.bytes.items + offset, MIN(size, left));
	return true;
}

enum need {
	NEEDS_NOTHING,
	NEEDS_PROGRAM,
};

/** The first one that a packet starts with counts. */
static const struct {
	const char *name;
	handler *handle;
	enum need need;
	const char *reply; // in place of a handler
} packets[] = {
	{ "m", read_memory, NEEDS_PROGRAM },
	{ "M", write_memory, NEEDS_PROGRAM },
	{ "X", write_memory, NEEDS_PROGRAM },
	{ "g", read_registers, NEEDS_PROGRAM },
	{ "G", write_registers, NEEDS_PROGRAM },
	{ "p", read_registers, NEEDS_PROGRAM },
	{ "P", write_registers, NEEDS_PROGRAM },
	{ "Z0,", insert_breakpoint, NEEDS_PROGRAM },
	{ "Z1,", insert_breakpoint, NEEDS_PROGRAM },
	{ "z0,", remove_breakpoint },
	{ "z1,", remove_breakpoint },
	{ "Z", insert_watchpoint, NEEDS_PROGRAM },
	{ "z", remove_watchpoint },
	{ "vCont?", .reply = "vCont;c;C;s;S;r" },
	{ "vCont;", resume_threads, NEEDS_PROGRAM },
	{ "c", resume_plainly, NEEDS_PROGRAM },
	{ "C", resume_plainly, NEEDS_PROGRAM },
	{ "s", resume_plainly, NEEDS_PROGRAM },
	{ "S", resume_plainly, NEEDS_PROGRAM },
	{ "?", tell_stop },
	{ "H", choose_thread },
	{ "T", tell_if_alive },
	{ "k", kill_and_tell },
	{ "vKill;", kill_process, NEEDS_PROGRAM },
	{ "D", detach, NEEDS_PROGRAM },
	{ "!", .reply = "OK" },
	{ "vRun", start_again },
	{ "vFile:open:", open_file },
	{ "vFile:pread:", read_file },
	{ "vFile:close:", close_file },
	{ "vFile:readlink:", read_link },
	{ "qXfer:", read_document },
	{ "qSupported", tell_features },
	{ "QStartNoAckMode", stop_acknowledging },
	{ "QPassSignals:", pass_signals },
	{ "QCatchSyscalls:", catch_syscalls },
	{ "qfThreadInfo", list_threads },
	{ "qsThreadInfo", .reply = "l" },
	{ "qCRC", .reply = "" },
	{ "qC", tell_current_thread, NEEDS_PROGRAM },
	{ "qAttached", .reply = "0" },
	{ "qSymbol:", take_symbol },
	{ "qGetTLSAddr:", locate_thread_local, NEEDS_PROGRAM },
	{ "Qbtrace-conf:pt:size=", configure_btrace },
	{ "Qbtrace:pt", start_btrace, NEEDS_PROGRAM },
	{ "Qbtrace:off", stop_btrace, NEEDS_PROGRAM },
	{ "qRcmd,", run_monitor_command, NEEDS_PROGRAM },

	// LLDB's, and our script's.
	{ "qHostInfo", describe_host },
	{ "qProcessInfoPID", .reply = "" },
	{ "qProcessInfo", describe_process, NEEDS_PROGRAM },
	{ "QListThreadsInStopReply", .reply = "OK" },
	{ "qWatchpointSupportInfo", .reply = "num:4;" },
	{ "qThreadStopInfo", tell_thread_stop },
	{ "qMemoryRegionInfo:", describe_region, NEEDS_PROGRAM },
	{ "jLLDBTraceSupported",
	  .reply = "{\"name\":\"intel-pt\",\"description\":\"ptsight's software recorder\"}" },
	{ "jLLDBTraceStart:", start_lldb_trace, NEEDS_PROGRAM },
	{ "jLLDBTraceStop:", stop_lldb_trace, NEEDS_PROGRAM },
	{ "jLLDBTraceGetState:", describe_lldb_traces, NEEDS_PROGRAM },
	{ "jLLDBTraceGetBinaryData:", read_lldb_trace, NEEDS_PROGRAM },
	{ "qPtsightRun", start_for_next },
	{ "qPtsight", run_command, NEEDS_PROGRAM },
};

void answer(struct stub *stub, struct request *request)
{
	AUTO(reply) struct reply reply = { 0 };
	size_t i = 0;
	request->letter = *request->at;
	while (i < ARRAY_SIZE(packets) && !request_skip(request, packets[i].name))
		i++;
	stub->is_silent = false;
	if (i < ARRAY_SIZE(packets) && packets[i].reply) {
		reply_text(&reply, packets[i].reply);
	} else if (i < ARRAY_SIZE(packets) &&
		   ((packets[i].need == NEEDS_PROGRAM && !stub->run.pid) ||
		    !packets[i].handle(stub, request, &reply))) {
		reply.bytes.count = 0;
		reply_text(&reply, "E01");
	}
	if (!stub->is_silent)
		wire_send(&stub->wire, &reply);
}
