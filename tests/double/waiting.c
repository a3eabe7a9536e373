// The recorder's two threads take turns, so that no result depends on the scheduler. When the first
// one waits, it plays a piece of the script and then lets the drainer have one look at the rings.
#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "double.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t parked = PTHREAD_COND_INITIALIZER;
static int cue = -1; // an eventfd that ends the drainer's wait, while it is in one

static bool is_event(int fd)
{
	return fd >= 0 && fd < MAX_EVENTS && world.events[fd].is_open;
}

static bool has_events(void)
{
	event_each(event)
		return true;
	return false;
}

/** Waits for the drainer to be in a wait, and ends that if @wakes. */
static void meet_drainer(bool wakes)
{
	pthread_mutex_lock(&lock);
	while (cue < 0)
		pthread_cond_wait(&parked, &lock);
	if (wakes) {
		eventfd_write(cue, 1);
		cue = -1;
	}
	pthread_mutex_unlock(&lock);
}

/** Waits for the cue, or for @own, the descriptor by which the recorder ends its thread. */
static void park(int own)
{
	int fd = eventfd(0, EFD_CLOEXEC);
	if (fd < 0)
		abort();
	pthread_mutex_lock(&lock);
	cue = fd;
	pthread_cond_signal(&parked);
	pthread_mutex_unlock(&lock);

	poll((struct pollfd[]){ { fd, POLLIN, 0 }, { own, POLLIN, 0 } }, 2, -1);
	pthread_mutex_lock(&lock);
	cue = -1;
	pthread_mutex_unlock(&lock);
	close(fd);
}

static bool play_with_drainer(void)
{
	bool has_played;
	meet_drainer(false);
	do {
		has_played = play();
		meet_drainer(true);
		meet_drainer(false);
	} while (has_played && world.lags);
	return has_played;
}

int kernel_poll(struct pollfd *fds, size_t count, unsigned timeout_ms)
{
	bool is_drainer = timeout_ms && gettid() != getpid(), has_played = false;
	if (setting("/quirks/real", 10)) {
		has_played = !is_drainer && (timeout_ms || setting("/quirks/eager", 10)) && play();
		return poll(fds, count, has_played ? 0 : (int)timeout_ms);
	}
	if (is_drainer)
		park(fds[count - 1].fd);
	else if (timeout_ms)
		has_played = has_events() ? play_with_drainer() : play();

	int ready = 0;
	for (size_t i = 0; i < count; i++) {
		const struct event *event = is_event(fds[i].fd) ? &world.events[fds[i].fd] : NULL;
		if (event)
			fds[i].revents = (world.has_ended && event->tid >= 0) || !event->buffer
						 ? POLLHUP
						 : 0;
		else
			poll(&fds[i], 1, 0);
		ready += fds[i].revents != 0;
	}
	return ready || has_played || is_drainer ? ready : poll(NULL, 0, (int)timeout_ms);
}
