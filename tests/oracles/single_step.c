// Runs a program under ptrace single-stepping, and writes the address of each instruction to FILE.
//
// usage: single_step FILE PROGRAM [ARGUMENT]...
#include <stdbool.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

/** A string instruction with a rep prefix traps after each element, and retires once. */
static bool repeats(pid_t pid, unsigned long long address)
{
	unsigned char first = (unsigned char)ptrace(PTRACE_PEEKTEXT, pid, address, 0);
	return first == 0xf3 || first == 0xf2;
}

int main(int argc, char **argv)
{
	FILE *out = argc > 2 ? fopen(argv[1], "we") : NULL;
	if (!out)
		return 2;
	pid_t pid = fork();
	if (pid == 0) {
		ptrace(PTRACE_TRACEME, 0, 0, 0);
		execv(argv[2], argv + 2);
		_exit(127);
	}

	int status = 0;
	unsigned long long previous = 0;
	while (waitpid(pid, &status, 0) == pid && WIFSTOPPED(status) &&
	       WSTOPSIG(status) == SIGTRAP) {
		struct user_regs_struct regs;
		ptrace(PTRACE_GETREGS, pid, 0, &regs);
		if (regs.rip != previous || !repeats(pid, regs.rip))
			fprintf(out, "%llx\n", regs.rip);
		previous = regs.rip;
		ptrace(PTRACE_SINGLESTEP, pid, 0, 0);
	}
	return fclose(out) == 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
