// An inherited event cannot be mapped unless it is bound to a CPU, and threads that exist already
// inherit nothing; hence an event for each pair.
#include "record/hardware/events.h"

#include <sys/resource.h>

#include "record/hardware/refusal.h"

static bool raise_descriptor_limit(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) < 0 || files.rlim_cur == files.rlim_max)
		return false;
	files.rlim_cur = files.rlim_max;
	return setrlimit(RLIMIT_NOFILE, &files) == 0;
}

int channel_join(const struct channel *channel, const char *what,
		 const struct perf_event_attr *attr, pid_t tid, struct descriptors *list,
		 struct ptsight_error *error)
{
	if (!vector_reserve(&list->all, list->all.count + 1))
		return fail_no_memory(error);
	int fd = kernel_open_event(attr, tid, channel->cpu);
	if (fd < 0 && errno == EMFILE && raise_descriptor_limit())
		fd = kernel_open_event(attr, tid, channel->cpu);
	if (fd < 0)
		return refuse_event(what, attr, tid, channel->cpu, error);
	list->all.items[list->all.count++] = fd;
	if (channel->ring.page && kernel_control(fd, PERF_EVENT_IOC_SET_OUTPUT,
						 (uintptr_t)channel->leads.all.items[0]) < 0)
		return fail(error, ENODEV, "cannot give %s a ring: %s", what, strerror(errno));
	return 0;
}

static int add_thread(struct channel *channel, const struct event_plan *plan, const struct cpu *cpu,
		      pid_t tid, struct ptsight_error *error)
{
	struct perf_event_attr lead = plan->lead;
	lead.config |= cpu->config_bits;
	TRY(channel_join(channel, plan->what, &lead, tid, &channel->leads, error));
	int fd = *vector_last(&channel->leads.all);
	if (!channel->ring.page && !ring_map(&channel->ring, fd, &plan->sizes))
		return refuse_rings(ring_locked_bytes(&plan->sizes), error);
	if (plan->filter &&
	    kernel_control(fd, PERF_EVENT_IOC_SET_FILTER, (uintptr_t)plan->filter) < 0)
		return fail(error, EINVAL, "the kernel refuses the filter '%s': %s", plan->filter,
			    strerror(errno));
	if (!plan->sideband.size)
		return 0;
	return channel_join(channel, "the sideband", &plan->sideband, tid, &channel->sidebands,
			    error);
}

static int add_channel(struct events *events, const struct event_plan *plan, const struct cpu *cpu,
		       const struct id_list *threads, struct ptsight_error *error)
{
	if (!vector_push(&events->channels, (struct channel){ .cpu = cpu->number }))
		return fail_no_memory(error);
	struct channel *channel = vector_last(&events->channels);
	vector_each(tid, &threads->all) {
		int status = add_thread(channel, plan, cpu, *tid, error);
		if (status < 0 && status != -ESRCH)
			return status;
	}
	return channel->ring.page ? 0 : fail(error, ESRCH, "the process has ended");
}

int events_open(struct events *events, const struct event_plan *plan, const struct cpu_list *cpus,
		const struct id_list *threads, struct ptsight_error *error)
{
	vector_each(cpu, &cpus->all) {
		int status = add_channel(events, plan, cpu, threads, error);
		if (status < 0) {
			events_close(events);
			return status;
		}
	}
	return 0;
}

void events_close(struct events *events)
{
	vector_each(channel, &events->channels) {
		ring_unmap(&channel->ring);
		descriptors_close(&channel->sidebands);
		descriptors_close(&channel->leads);
	}
	vector_fini(&events->channels);
}

void events_enable(const struct events *events, bool on)
{
	vector_each(channel, &events->channels)
		descriptors_control(&channel->leads,
				    on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

void events_enable_sideband(const struct events *events)
{
	vector_each(channel, &events->channels)
		descriptors_control(&channel->sidebands, PERF_EVENT_IOC_ENABLE, 0);
}

struct watches {
	VECTOR(struct pollfd) all;
};

/** A ring wakes all of its events, so one is enough; but one that has ended never sleeps. */
static bool add_watches(const struct events *events, struct watches *watches)
{
	vector_each(channel, &events->channels) {
		bool is_left = channel->ended_leads < channel->leads.all.count;
		int fd = is_left ? channel->leads.all.items[channel->ended_leads] : -1;
		if (!vector_push(&watches->all, (struct pollfd){ fd, POLLIN, 0 }))
			return false;
	}
	return true;
}

static const struct pollfd *note_endings(struct events *events, const struct pollfd *watch)
{
	vector_each(channel, &events->channels)
		if ((watch++)->revents & POLLHUP)
			channel->ended_leads++;
	return watch;
}

int events_wait(struct events *events, struct events *others, unsigned timeout_ms,
		struct ptsight_error *error)
{
	AUTO(vector) struct watches watches = { 0 };
	if (!add_watches(events, &watches) || !add_watches(others, &watches))
		return fail_no_memory(error);
	if (kernel_poll(watches.all.items, watches.all.count, timeout_ms) > 0 && watches.all.items)
		note_endings(others, note_endings(events, watches.all.items));
	return 0;
}

bool events_have_ended(struct events *events)
{
	vector_each(channel, &events->channels)
		if (!descriptors_have_ended(&channel->leads, &channel->ended_leads))
			return false;
	return true;
}

void descriptors_control(const struct descriptors *list, unsigned long request, uintptr_t argument)
{
	vector_each(fd, &list->all)
		kernel_control(*fd, request, argument);
}

bool descriptors_have_ended(const struct descriptors *list, size_t *ended)
{
	for (; *ended < list->all.count; ++*ended) {
		struct pollfd watch = { list->all.items[*ended], POLLIN, 0 };
		if (kernel_poll(&watch, 1, 0) <= 0 || !(watch.revents & POLLHUP))
			return false;
	}
	return true;
}

void descriptors_close(struct descriptors *list)
{
	vector_each(fd, &list->all)
		kernel_close_event(*fd);
	vector_fini(&list->all);
}
