// Finding a line's core, and working off the agenda.
#include "input/gem5/cores.h"

#include <ctype.h>

#define MAX_CORES 4096

static struct core *add_core(struct cores *cores, const struct gem5_event *event)
{
	struct core *core = calloc(1, sizeof(*core));
	if (!core || !vector_push(&cores->all, core)) {
		free(core);
		return NULL;
	}
	*core = (struct core){ arena_copy(&cores->names, event->core, event->core_length),
			       event->core_length, (uint16_t)(cores->all.count - 1),
			       .flow = { cores->guest, .last.class = GUEST_OUTSIDE } };
	return core->name ? core : NULL;
}

struct core *cores_find(struct cores *cores, const struct gem5_event *event,
			struct ptsight_error *error)
{
	// Cores mostly take turns, or keep the turn.
	for (size_t i = 0, count = cores->all.count; i < count; i++) {
		struct core *core = cores->all.items[cores->last];
		if (core->name_length == event->core_length &&
		    memcmp(core->name, event->core, event->core_length) == 0)
			return core;
		cores->last = cores->last + 1 < count ? cores->last + 1 : 0;
	}
	if (cores->all.count == MAX_CORES) {
		error_set(error, -E2BIG, "the log has more than %d cores", MAX_CORES);
		return NULL;
	}
	struct core *core = add_core(cores, event);
	if (!core)
		error_set(error, -ENOMEM, "out of memory");
	return core;
}

uint64_t core_id(const struct core *core)
{
	const char *at = core->name + core->name_length;
	while (at > core->name && !isdigit((unsigned char)at[-1]))
		at--;
	while (at > core->name && isdigit((unsigned char)at[-1]))
		at--;
	return strtoull(at, NULL, 10);
}

struct simulated_thread *cores_new_thread(struct cores *cores, uint32_t pid, uint32_t tid)
{
	const struct simulated_thread fresh = { pid, tid };
	struct simulated_thread *thread = arena_copy(&cores->names, &fresh, sizeof(fresh));
	return thread && vector_push(&cores->threads, thread) ? thread : NULL;
}

int cores_plan(struct cores *cores, struct item item, struct ptsight_error *error)
{
	const char *text = item.record.text;
	if (text)
		TRY_MEMORY(item.record.text = arena_copy(&cores->names, text, strlen(text)), error);
	item.steps = item.core ? gem5_flow_count(&item.core->flow) : 0;
	return vector_push(&cores->agenda, item) ? 0 : fail_no_memory(error);
}

/** Sends the steps of @core that are final, up to a count of @most since its start. */
static int send_steps(struct cores *cores, struct core *core, uint64_t most,
		      struct ptsight_error *error)
{
	struct gem5_flow *flow = &core->flow;
	size_t count = MIN(gem5_flow_settle(flow), most - MIN(most, flow->dropped));
	if (!count)
		return 0;
	core->thread->packer.knows_predictions = flow->predictor != PREDICTOR_NONE;
	TRY(simulation_add_steps(&cores->simulation, core->thread, flow->steps.items, count,
				 error));
	gem5_flow_drop(flow, count);
	return 0;
}

static int send_item(struct simulation *simulation, const struct item *item,
		     struct ptsight_error *error)
{
	switch (item->kind) {
	case ITEM_RECORD:
		return sink_take(&simulation->sink, &item->record, error);
	case ITEM_MAP:
		return simulation_map(simulation, item->record.pid, &item->mapping, error);
	case ITEM_EXIT:
		return simulation_end_thread(simulation, item->thread, error);
	default:
		return 0;
	}
}

int cores_send(struct cores *cores, struct ptsight_error *error)
{
	size_t done = 0;
	for (; done < cores->agenda.count; done++) {
		const struct item *item = &cores->agenda.items[done];
		struct core *core = item->core;
		if (core) {
			TRY(send_steps(cores, core, item->steps, error));
			if (core->flow.dropped < item->steps && core->flow.steps.count)
				break;
			core->thread = item->kind == ITEM_TURN ? item->thread : core->thread;
		}
		TRY(send_item(&cores->simulation, item, error));
	}
	vector_drop(&cores->agenda, done);
	if (!cores->agenda.count)
		vector_each(core, &cores->all)
			TRY(send_steps(cores, *core, UINT64_MAX, error));
	return 0;
}

void cores_fini(struct cores *cores)
{
	vector_each(core, &cores->all) {
		gem5_flow_fini(&(*core)->flow);
		free(*core);
	}
	vector_each(thread, &cores->threads)
		vector_fini(&(*thread)->packer.packets);
	vector_fini(&cores->all);
	vector_fini(&cores->agenda);
	vector_fini(&cores->threads);
	arena_fini(&cores->names);
}
