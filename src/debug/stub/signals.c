// The protocol numbers signals as GDB does, on every system.
#include "debug/stub/parts.h"

#define PROTOCOL_UNKNOWN 143
#define FIRST_REAL_TIME 32
#define LAST_SIGNAL 64

unsigned signal_to_protocol(int number)
{
	static const uint8_t standard[FIRST_REAL_TIME] = {
		[SIGHUP] = 1,
		[SIGINT] = 2,
		[SIGQUIT] = 3,
		[SIGILL] = 4,
		[SIGTRAP] = 5,
		[SIGABRT] = 6,
		[SIGFPE] = 8,
		[SIGKILL] = 9,
		[SIGBUS] = 10,
		[SIGSEGV] = 11,
		[SIGSYS] = 12,
		[SIGPIPE] = 13,
		[SIGALRM] = 14,
		[SIGTERM] = 15,
		[SIGURG] = 16,
		[SIGSTOP] = 17,
		[SIGTSTP] = 18,
		[SIGCONT] = 19,
		[SIGCHLD] = 20,
		[SIGTTIN] = 21,
		[SIGTTOU] = 22,
		[SIGIO] = 23,
		[SIGXCPU] = 24,
		[SIGXFSZ] = 25,
		[SIGVTALRM] = 26,
		[SIGPROF] = 27,
		[SIGWINCH] = 28,
		[SIGUSR1] = 30,
		[SIGUSR2] = 31,
		[SIGPWR] = 32,
		[SIGSTKFLT] = PROTOCOL_UNKNOWN,
	};
	const unsigned signal_32 = 77, signal_33 = 45, signal_64 = 78;
	if (number < 0 || number > LAST_SIGNAL)
		return PROTOCOL_UNKNOWN;
	if (number < FIRST_REAL_TIME)
		return standard[number];
	return number == FIRST_REAL_TIME ? signal_32
	       : number == LAST_SIGNAL	 ? signal_64
					 : signal_33 + (unsigned)(number - FIRST_REAL_TIME - 1);
}

int signal_from_protocol(uint64_t number)
{
	for (int own = 1; own <= LAST_SIGNAL; own++)
		if (signal_to_protocol(own) == number)
			return own;
	return 0;
}
