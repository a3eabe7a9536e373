// Packets that make the program run, end or start again.
#include "base/clock.h"
#include "debug/stub/parts.h"

struct action {
	enum halt_action kind;
	int signal;
	uint64_t range_start, range_end;
	pid_t tid;
};

/** The first action that names a thread is the one that counts. */
static void apply(const struct run *run, const struct action *action)
{
	vector_each(thread, &run->threads.all) {
		struct halt *halt = thread->halt;
		if (halt->action != ACTION_STAY || (action->tid > 0 && action->tid != thread->tid))
			continue;
		// A signal that only stood for a halt has never been sent.
		bool is_made_up =
			thread->tid == run->event_tid && action->signal == run->event_signal;
		halt->action = action->kind;
		if (action->signal && !is_made_up)
			halt->signal = (uint32_t)action->signal;
		halt->range_start = action->range_start;
		halt->range_end = action->range_end;
	}
}

static void cancel_actions(const struct run *run)
{
	vector_each(thread, &run->threads.all)
		thread->halt->action = ACTION_STAY;
}

/** Makes an event of what cannot be had again, and came while another halt was told of. */
static bool find_news(struct run *run)
{
	bool is_interrupted = monotonic_ns() >= run->interrupt_ns;
	vector_each(thread, &run->threads.all) {
		struct halt *halt = thread->halt;
		bool has_news = halt->reason >= HALT_SIGNAL && !halt->is_reported;
		if (halt->action == ACTION_STAY || (!has_news && !is_interrupted))
			continue;
		run->event_tid = run->current_tid = thread->tid;
		run->event_signal = has_news ? 0 : SIGINT;
		run->interrupt_ns = has_news ? run->interrupt_ns : NEVER;
		halt->reason = has_news ? halt->reason : HALT_NONE;
		return true;
	}
	return false;
}

/** If there is news, nothing runs, and the signals that were to be delivered wait. */
static bool go(struct stub *stub, struct reply *reply)
{
	struct run *run = &stub->run;
	run->has_halted_before = true;
	if (find_news(run)) {
		cancel_actions(run);
		put_stop(stub, reply);
		return true;
	}
	vector_each(thread, &run->threads.all)
		stub->is_silent |= thread->halt->action != ACTION_STAY;
	if (stub->is_silent)
		run_resume(stub);
	return stub->is_silent;
}

static bool read_signal(struct request *request, struct action *action)
{
	uint64_t number;
	bool is_valid = request_number(request, &number);
	action->signal = signal_from_protocol(number);
	return is_valid;
}

static bool read_action(struct request *request, struct action *action)
{
	char letter = *request->at;
	if (!letter || !strchr("cCsSr", letter))
		return false;
	request->at++;
	*action = (struct action){ strchr("cC", letter) ? ACTION_CONTINUE : ACTION_STEP,
				   .tid = EVERY_THREAD };
	return (!strchr("CS", letter) || read_signal(request, action)) &&
	       (letter != 'r' || request_pair(request, &action->range_start, &action->range_end)) &&
	       (!request_skip(request, ":") || read_thread_id(request, &action->tid));
}

bool resume_threads(struct stub *stub, struct request *request, struct reply *reply)
{
	do {
		struct action action;
		if (!read_action(request, &action)) {
			cancel_actions(&stub->run);
			return false;
		}
		apply(&stub->run, &action);
	} while (request_skip(request, ";"));
	return go(stub, reply);
}

/** The packets from before vCont, of which LLDB still sends "c". */
bool resume_plainly(struct stub *stub, struct request *request, struct reply *reply)
{
	const struct run *run = &stub->run;
	struct action action = { strchr("cC", request->letter) ? ACTION_CONTINUE : ACTION_STEP };
	if (strchr("CS", request->letter) ? !read_signal(request, &action) : *request->at)
		return false;
	action.tid = run->resumed_tid > 0 ? run->resumed_tid : run->event_tid;
	apply(run, &action);
	if (action.kind == ACTION_CONTINUE)
		apply(run, &(struct action){ ACTION_CONTINUE, .tid = EVERY_THREAD });
	return go(stub, reply);
}

bool pass_signals(struct stub *stub, struct request *request, struct reply *reply)
{
	stub->passed_signals = 0;
	for (uint64_t number; request_number(request, &number); request_skip(request, ";"))
		if (signal_from_protocol(number))
			stub->passed_signals |= 1ul << (signal_from_protocol(number) - 1);
	reply_text(reply, "OK");
	return true;
}

bool catch_syscalls(struct stub *stub, struct request *request, struct reply *reply)
{
	bool is_on = request_skip(request, "1");
	memset(stub->caught_syscalls, is_on && !*request->at ? 0xff : 0,
	       sizeof(stub->caught_syscalls));
	for (uint64_t number;
	     is_on && request_skip(request, ";") && request_number(request, &number);) {
		number = MIN(number, CATCHABLE_SYSCALLS - 1);
		stub->caught_syscalls[number / 64] |= 1ul << number % 64;
	}
	reply_text(reply, "OK");
	return true;
}

bool kill_process(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	run_close(stub, true);
	reply_text(reply, "OK");
	return true;
}

bool kill_and_tell(struct stub *stub, struct request *request, struct reply *reply)
{
	run_close(stub, true);
	return tell_stop(stub, request, reply);
}

bool detach(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)request;
	vector_each(thread, &stub->run.threads.all) {
		struct halt *halt = thread->halt;
		bool is_debuggers = halt_signal(halt) == SIGINT || halt_signal(halt) == SIGTRAP;
		halt->action = ACTION_CONTINUE;
		halt->signal = is_debuggers ? 0 : (uint32_t)halt_signal(halt);
	}
	run_close(stub, false);
	reply_text(reply, "OK");
	return true;
}

/** Without arguments the program gets those that it had at first. */
bool start_again(struct stub *stub, struct request *request, struct reply *reply)
{
	AUTO(vector) VECTOR(char *) argv = { 0 };
	char *const *first = stub->options.recorder.argv;
	while (request_skip(request, ";")) {
		size_t size;
		char *word = request_hex(request, &size);
		word = size ? word : argv.count ? "" : first[0];
		if (!vector_push(&argv, word))
			return false;
	}
	if (!vector_push(&argv, NULL))
		return false;
	run_close(stub, true);
	struct ptsight_error error;
	if (run_open(stub, argv.count > 2 ? argv.items : first, &error) == 0)
		return tell_stop(stub, request, reply);
	stub->options.recorder.warn(stub->options.recorder.context, error.message);
	return false;
}

/** LLDB hangs up when its process ends, so our script starts the next one and then connects it. */
bool start_for_next(struct stub *stub, struct request *request, struct reply *reply)
{
	stub->awaits_next = start_again(stub, request, reply);
	return stub->awaits_next;
}
