// Freeing a divergence.
#include "result/divergence.h"

void code_site_fini(struct code_site *site)
{
	free(site->function);
	free(site->module);
	free(site->srcline);
}

void code_sites_fini(struct code_sites *sites)
{
	vector_each(site, &sites->all)
		code_site_fini(site);
	vector_fini(&sites->all);
}

void branch_story_fini(struct branch_story *story)
{
	code_sites_fini(&story->stack);
	code_site_fini(&story->target);
}

void auto_divergence(struct divergence *divergence)
{
	for (int side = 0; side < SIDES; side++) {
		free(divergence->runs[side].command);
		branch_story_fini(&divergence->sides[side].branch);
		code_site_fini(&divergence->sides[side].next);
		code_sites_fini(&divergence->sides[side].calls);
	}
	vector_each(name, &divergence->modules)
		free(*name);
	vector_fini(&divergence->modules);
}
