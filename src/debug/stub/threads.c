// Threads: their ids, their names, and why they have halted.
#include <limits.h>
#include <sys/wait.h>

#include "base/text.h"
#include "debug/stub/parts.h"
#include "record/proc.h"

struct halted_thread *find_thread(const struct stub *stub, pid_t tid)
{
	vector_each(thread, &stub->run.threads.all)
		if (thread->tid == tid)
			return thread;
	return NULL;
}

bool read_thread_id(struct request *request, pid_t *tid)
{
	uint64_t pid, number = UINT64_MAX;
	bool has_pid = request_skip(request, "p");
	bool is_valid =
		(!has_pid || request_number(request, &pid)) &&
		((has_pid && !request_skip(request, ".")) || request_number(request, &number));
	*tid = (pid_t)number;
	return is_valid;
}

static void put_thread_id(const struct stub *stub, pid_t tid, struct reply *reply)
{
	if (stub->names_processes)
		reply_format(reply, "p%x.", stub->run.pid);
	reply_format(reply, "%x", tid);
}

bool choose_thread(struct stub *stub, struct request *request, struct reply *reply)
{
	pid_t tid;
	bool is_to_resume = request_skip(request, "c");
	if ((!is_to_resume && !request_skip(request, "g")) || !read_thread_id(request, &tid) ||
	    (tid > 0 && !find_thread(stub, tid)))
		return false;
	if (is_to_resume)
		stub->run.resumed_tid = tid;
	else if (tid > 0)
		stub->run.current_tid = tid;
	reply_text(reply, "OK");
	return true;
}

bool tell_current_thread(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	reply_text(reply, "QC");
	put_thread_id(stub, stub->run.current_tid, reply);
	return true;
}

bool tell_if_alive(struct stub *stub, struct request *request, struct reply *reply)
{
	pid_t tid;
	reply_text(reply, "OK");
	return read_thread_id(request, &tid) && find_thread(stub, tid);
}

bool list_threads(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	vector_each(thread, &stub->run.threads.all) {
		reply_text(reply, reply->bytes.count ? "," : "m");
		put_thread_id(stub, thread->tid, reply);
	}
	reply_text(reply, reply->bytes.count ? "" : "l");
	return true;
}

static const char *safe_name(pid_t tid, char text[4 * PROC_NAME_BYTES])
{
	char name[PROC_NAME_BYTES];
	text_escape(text, 4 * PROC_NAME_BYTES, proc_name(tid, name));
	return text;
}

bool describe_threads(struct stub *stub, const char *annex, struct reply *reply)
{
	(void)annex;
	char name[4 * PROC_NAME_BYTES];
	reply_text(reply, "<threads>");
	vector_each(thread, &stub->run.threads.all) {
		reply_text(reply, "<thread id=\"");
		put_thread_id(stub, thread->tid, reply);
		reply_text(reply, "\" name=\"");
		reply_xml_text(reply, safe_name(thread->tid, name));
		reply_text(reply, "\"/>");
	}
	reply_text(reply, "</threads>");
	return true;
}

bool describe_signal(struct stub *stub, const char *annex, struct reply *reply)
{
	(void)annex;
	const struct halted_thread *thread = find_thread(stub, stub->run.current_tid);
	if (!thread || !halt_signal(thread->halt))
		return false;
	reply_bytes(reply, thread->halt->siginfo, SIGINFO_BYTES);
	return true;
}

static void put_hex_field(struct reply *reply, const char *name, const char *text)
{
	reply_format(reply, "%s:", name);
	reply_hex(reply, text, strlen(text));
	reply_text(reply, ";");
}

/** LLDB shows the address of a fault only if the stub puts it into words. */
static void put_fault(const struct halt *halt, struct reply *reply)
{
	siginfo_t info;
	memcpy(&info, halt->siginfo, sizeof(info));
	if ((info.si_signo != SIGSEGV && info.si_signo != SIGBUS) || info.si_code <= 0 ||
	    info.si_code == SI_KERNEL)
		return;
	put_hex_field(reply, "description",
		      FORMATTED("signal %s: fault address 0x%lx",
				info.si_signo == SIGBUS ? "SIGBUS" : "SIGSEGV",
				(uintptr_t)info.si_addr));
}

static void put_lldb_fields(const struct stub *stub, const struct halted_thread *thread, int number,
			    struct reply *reply)
{
	static const char *const reasons[] = {
		[HALT_BREAKPOINT] = "breakpoint", [HALT_STEPPED] = "trace"
	};
	char name[4 * PROC_NAME_BYTES];
	uint32_t reason = thread->halt->reason;
	put_hex_field(reply, "hexname", safe_name(thread->tid, name));
	if (reason == HALT_STARTED && stub->run.has_halted_before)
		reply_text(reply, "reason:exec;");
	else if (number && reason != HALT_WATCHPOINT)
		reply_format(reply, "reason:%s;",
			     reason < ARRAY_SIZE(reasons) && reasons[reason] ? reasons[reason]
									     : "signal");
	if (reason == HALT_SIGNAL)
		put_fault(thread->halt, reply);
	vector_each(each, &stub->run.threads.all)
		reply_format(reply, "%s%x", each == stub->run.threads.all.items ? "threads:" : ",",
			     each->tid);
	reply_text(reply, ";");
}

static void put_thread_stop(struct stub *stub, const struct halted_thread *thread,
			    struct reply *reply)
{
	const struct run *run = &stub->run;
	struct halt *halt = thread->halt;
	int number = halt->reason == HALT_SIGNAL ? halt_signal(halt) : halt->reason ? SIGTRAP : 0;
	if (thread->tid == run->event_tid && run->event_signal)
		number = run->event_signal;
	else
		halt->is_reported = true;
	reply_format(reply, "T%02xthread:", signal_to_protocol(number));
	put_thread_id(stub, thread->tid, reply);
	reply_text(reply, ";");
	put_frame_registers(thread, reply);

	if (halt->reason == HALT_WATCHPOINT)
		put_watch(run, thread, reply);
	else if (halt->reason == HALT_SYSCALL_ENTRY || halt->reason == HALT_SYSCALL_RETURN)
		reply_format(reply, "syscall_%s:%x;",
			     halt->reason == HALT_SYSCALL_ENTRY ? "entry" : "return",
			     halt->syscall);

	char path[PATH_MAX];
	if (stub->is_lldb)
		put_lldb_fields(stub, thread, number, reply);
	else if (halt->reason == HALT_BREAKPOINT && stub->knows_breakpoints)
		reply_text(reply, "swbreak:;");
	else if (halt->reason == HALT_STARTED && run->has_halted_before && stub->follows_exec)
		put_hex_field(reply, "exec", proc_program(thread->tid, path));
}

void put_stop(struct stub *stub, struct reply *reply)
{
	const struct halted_thread *thread = find_thread(stub, stub->run.event_tid);
	if (thread)
		put_thread_stop(stub, thread, reply);
	else if (WIFSIGNALED(stub->wait_status))
		reply_format(reply, "X%02x", signal_to_protocol(WTERMSIG(stub->wait_status)));
	else
		reply_format(reply, "W%02x", WEXITSTATUS(stub->wait_status));
}

bool tell_stop(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	put_stop(stub, reply);
	return true;
}

bool tell_thread_stop(struct stub *stub, struct request *request, struct reply *reply)
{
	pid_t tid;
	const struct halted_thread *thread =
		read_thread_id(request, &tid) ? find_thread(stub, tid) : NULL;
	if (thread)
		put_thread_stop(stub, thread, reply);
	return thread != NULL;
}
