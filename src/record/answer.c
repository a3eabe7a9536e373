// Running a program for its output.
#include "record/answer.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

const char *program_answer(char *program, char *option, char text[ANSWER_BYTES])
{
	int ends[2];
	*text = '\0';
	if (pipe2(ends, O_CLOEXEC) < 0)
		return text;
	pid_t pid;
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	int problem = posix_spawnp(&pid, program, &actions, NULL,
				   (char *[]){ program, option, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	size_t size = 0;
	for (ssize_t more; (more = read(ends[0], text + size, ANSWER_BYTES - 1 - size)) > 0;)
		size += (size_t)more;
	text[size] = '\0';
	close(ends[0]);
	if (!problem)
		waitpid(pid, NULL, 0);
	return text;
}
