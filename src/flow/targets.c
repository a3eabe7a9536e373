// Emptying the cache takes only as long as filling it did, since layouts may change often.
#include "flow/targets.h"

bool targets_fit(struct targets *targets, size_t link_count)
{
	while (targets->link_vaddrs.count < link_count)
		if (!vector_push(&targets->link_vaddrs, NO_TARGET_VADDR))
			return false;
	return true;
}

bool targets_add(struct targets *targets, struct cached_target target)
{
	if (!targets_fit(targets, (size_t)target.link + 1))
		return false;
	uint64_t *vaddr = &targets->link_vaddrs.items[target.link];
	if (*vaddr == NO_TARGET_VADDR && !vector_push(&targets->placed_links, target.link))
		return false;
	*vaddr = target.vaddr;

	uint32_t number = target_set_of(target.from, target.vaddr);
	struct cached_target *set = targets->sets[number];
	if (!targets->is_used[number])
		targets->used_sets[targets->used_set_count++] = (uint16_t)number;
	targets->is_used[number] = true;
	set[1] = set[0];
	set[0] = target;
	return true;
}

void targets_remove(struct targets *targets, uint32_t from, uint64_t vaddr, uint32_t link)
{
	struct cached_target *cached = (struct cached_target *)targets_find(targets, from, vaddr);
	if (cached)
		*cached = (struct cached_target){ 0 };
	if (link < targets->link_vaddrs.count)
		targets->link_vaddrs.items[link] = NO_TARGET_VADDR;
}

void targets_enter_layout(struct targets *targets, uint64_t layout)
{
	if (layout == targets->layout)
		return;
	targets->layout = layout;
	while (targets->used_set_count) {
		uint32_t number = targets->used_sets[--targets->used_set_count];
		memset(targets->sets[number], 0, sizeof(*targets->sets));
		targets->is_used[number] = false;
	}
	vector_each(link, &targets->placed_links)
		targets->link_vaddrs.items[*link] = NO_TARGET_VADDR;
	targets->placed_links.count = 0;
}

void targets_free(struct targets *targets)
{
	vector_fini(&targets->link_vaddrs);
	vector_fini(&targets->placed_links);
	vector_fini(&targets->unlinked);
	free(targets);
}
