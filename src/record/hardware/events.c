// An inherited event cannot be mapped unless it is bound to a CPU, and threads that exist already
// inherit nothing; hence an event for each pair.
#include "record/hardware/events.h"

#include <sys/resource.h>

#include "base/cleanup.h"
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
	TRY_MEMORY(vector_reserve(&list->all, list->all.count + 1), error);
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
	TRY_MEMORY(vector_push(&events->channels, (struct channel){ .cpu = cpu->number }), error);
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

bool events_wait(struct events *events, int fd, unsigned timeout_ms)
{
	size_t count = events->channels.count;
	AUTO(free) struct pollfd *watches = calloc(count + 1, sizeof(*watches));
	if (!watches)
		return false;
	// A ring wakes all of its events, so one is enough; but one that has ended never sleeps.
	for (size_t i = 0; i < count; i++) {
		const struct channel *channel = &events->channels.items[i];
		bool is_left = channel->watched_lead < channel->leads.all.count;
		watches[i].fd = is_left ? channel->leads.all.items[channel->watched_lead] : -1;
		watches[i].events = POLLIN;
	}
	watches[count] = (struct pollfd){ fd, POLLIN, 0 };
	if (kernel_poll(watches, count + 1, timeout_ms) > 0)
		for (size_t i = 0; i < count; i++)
			events->channels.items[i].watched_lead += !!(watches[i].revents & POLLHUP);
	return true;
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
