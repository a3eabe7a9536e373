// Matching the user's patterns with tracepoints, and putting probes on those.
#include "parts.h"

#include <linux/glob.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/trace_events.h>

struct hook {
	struct list_head link;
	struct tracepoint *tracepoint;
	struct module *module;		 // which it holds on to; NULL for the kernel proper
	const struct known_event *known; // or NULL
	bool is_chosen;
	void *probe, *data; // set while it is attached
	struct raw_event raw;
};

/** A hook for every tracepoint. */
struct survey {
	struct notifier_block notifier;
	struct list_head hooks;
	struct module *module; // whose tracepoints are being added
	bool lacks_memory;
};

static LIST_HEAD(attached);

static void hook_free(struct hook *hook)
{
	list_del(&hook->link);
	module_put(hook->module);
	kfree(hook);
}

static void add_hook(struct tracepoint *tracepoint, void *context)
{
	struct survey *survey = context;
	struct hook *hook = kzalloc(sizeof(*hook), GFP_KERNEL);
	survey->lacks_memory |= !hook;
	if (!hook || !try_module_get(survey->module)) {
		kfree(hook);
		return;
	}
	hook->tracepoint = tracepoint;
	hook->module = survey->module;
	hook->known = hook->module ? NULL : known_event_find(tracepoint->name);
	// Those that cannot be muted are attached last, and detached first.
	if (hook->known)
		list_add_tail(&hook->link, &survey->hooks);
	else
		list_add(&hook->link, &survey->hooks);
}

static int add_module(struct notifier_block *notifier, unsigned long state, void *data)
{
	struct survey *survey = container_of(notifier, struct survey, notifier);
	struct module *module = survey->module = ((struct tp_module *)data)->mod;
	for (unsigned int i = 0; state == MODULE_STATE_COMING && i < module->num_tracepoints; i++)
		add_hook(tracepoint_ptr_deref(&module->tracepoints_ptrs[i]), survey);
	return NOTIFY_OK;
}

static int survey_all(struct survey *survey)
{
	for_each_kernel_tracepoint(add_hook, survey);
	// A new notifier hears of every module that is already there.
	survey->notifier.notifier_call = add_module;
	if (register_tracepoint_module_notifier(&survey->notifier) == 0)
		unregister_tracepoint_module_notifier(&survey->notifier);
	return survey->lacks_memory ? -ENOMEM : 0;
}

static bool kernel_has_event(const char *group, const char *name)
{
	struct trace_event_file *file = trace_get_event_file(NULL, group, name);
	if (!IS_ERR(file))
		trace_put_event_file(file);
	return !IS_ERR(file);
}

/** Marks the hooks that match, and tells if there are any. @group may be NULL. */
static bool mark(struct list_head *hooks, const char *group, const char *name)
{
	struct hook *hook;
	bool has_match = false, is_known = group && known_group_exists(group);
	list_for_each_entry(hook, hooks, link) {
		if (!glob_match(name, hook->tracepoint->name))
			continue;
		// Asking the kernel is slow in a simulator.
		if (!group || (is_known ? hook->known && strcmp(hook->known->group, group) == 0
					: kernel_has_event(group, hook->tracepoint->name)))
			has_match = hook->is_chosen = true;
	}
	return has_match;
}

static int mark_pattern(struct list_head *hooks, char *pattern)
{
	if (!transport_is_open()) {
		pr_err("events need a simulator; run under QEMU without KVM or under gem5, or "
		       "name one with transport=\n");
		return -ENODEV;
	}
	char *colon = strchr(pattern, ':');
	if (colon)
		*colon = '\0';
	if (colon ? mark(hooks, strcmp(pattern, "*") == 0 ? NULL : pattern, colon + 1)
		  : mark(hooks, NULL, pattern) || mark(hooks, pattern, "*"))
		return 0;
	bool is_syscall = strcmp(pattern, "syscalls") == 0 || strstarts(pattern, "sys_");
	if (colon)
		*colon = ':';
	pr_err("unknown kernel event '%s'; %s\n", pattern,
	       is_syscall ? "use raw_syscalls for system calls"
			  : "/sys/kernel/tracing/available_events lists them");
	return -EINVAL;
}

static int mark_patterns(struct list_head *hooks, const char *patterns)
{
	char *copy = kstrdup(patterns, GFP_KERNEL), *rest = copy, *pattern;
	int status = copy ? 0 : -ENOMEM;
	while (status == 0 && (pattern = strsep(&rest, ", \t\n")))
		status = *pattern ? mark_pattern(hooks, pattern) : 0;
	kfree(copy);
	return status;
}

static int attach(struct hook *hook, const struct prototypes *prototypes,
		  struct definition *definition)
{
	const char *name = hook->tracepoint->name;
	void *probe = !hook->known			     ? raw_probe
		      : static_key_enabled(&ptsight_in_gem5) ? hook->known->gem5_probe
							     : hook->known->probe;
	definition->size = 0;
	definition_add(definition, "event\t%s\t\t", name);
	if (hook->known)
		hook->known->describe(definition);
	else
		hook->raw.count =
			prototypes_describe(hook->module ? NULL : prototypes, name, definition);
	hook->raw.id = definition_send(definition);
	hook->data = hook->known ? (void *)ptsight_head_of(hook->raw.id, hook->known->fixed_bytes) +
					   PTSIGHT_HEAD_MORE
				 : &hook->raw;

	int status = definition->size < sizeof(definition->text)
			     ? tracepoint_probe_register(hook->tracepoint, probe, hook->data)
			     : -E2BIG;
	if (status < 0)
		pr_err("cannot attach to the kernel event '%s' (%pe); leave it out\n", name,
		       ERR_PTR(status));
	hook->probe = status == 0 ? probe : NULL;
	return status;
}

static int attach_all(void)
{
	struct hook *hook;
	bool has_raw = false;
	list_for_each_entry(hook, &attached, link)
		has_raw |= !hook->known;
	struct prototypes *prototypes = has_raw ? prototypes_read() : NULL;
	struct definition *definition = kmalloc(sizeof(*definition), GFP_KERNEL);
	int status = definition ? 0 : -ENOMEM;
	list_for_each_entry(hook, &attached, link)
		status = status ?: attach(hook, prototypes, definition);
	kfree(definition);
	prototypes_free(prototypes);
	WRITE_ONCE(raw_probes_are_on, true);
	if (status < 0)
		choose_no_events();
	return status;
}

void choose_no_events(void)
{
	struct hook *hook, *next;
	WRITE_ONCE(raw_probes_are_on, false);
	if (list_empty(&attached))
		return;
	list_for_each_entry_reverse(hook, &attached, link)
		if (hook->probe)
			tracepoint_probe_unregister(hook->tracepoint, hook->probe, hook->data);
	tracepoint_synchronize_unregister();
	list_for_each_entry_safe(hook, next, &attached, link)
		hook_free(hook);
}

int choose_events(const char *patterns)
{
	struct survey survey = { .hooks = LIST_HEAD_INIT(survey.hooks) };
	struct hook *hook, *next;
	int status = survey_all(&survey) ?: mark_patterns(&survey.hooks, patterns);
	list_for_each_entry_safe(hook, next, &survey.hooks, link)
		if (status < 0 || !hook->is_chosen)
			hook_free(hook);
	if (status < 0)
		return status;
	choose_no_events();
	list_splice(&survey.hooks, &attached);
	return attach_all();
}
