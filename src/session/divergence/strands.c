// Hashing the branches of the compared code.
#include "session/divergence/strands.h"

#include "base/text.h"
#include "render/report/print.h"
#include "symbol/demangle.h"
#include "symbol/lines.h"
#include "symbol/lookup.h"

#define MAX_TOLD_FRAMES 256
#define MAX_STORY_BRANCHES 1000000 // in which the next calls are looked for
#define LINE_BYTES 4096

struct decode {
	struct strands *strands;
	struct session *session;
	size_t met;	   // strands so far
	size_t unfinished; // strands that still want something
	struct block_ids block_ids;
	VECTOR(bool) listed_modules; // by id
};

static void auto_decode(struct decode *decode)
{
	vector_fini(&decode->block_ids.all);
	vector_fini(&decode->listed_modules);
	session_close(decode->session);
	auto_pack(&decode->session->input.source.pack);
	decode->session->input.source.pack = NULL;
	decode->session->profile_options.steps = NULL;
}

static uint64_t hash_name(const char *name)
{
	return hash_text(0, name, strlen(name));
}

static bool is_installed(const char *path)
{
	static const char *const folders[] = { "/usr/", "/lib", "/bin/", "/sbin/", "/nix/store/" };
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		if (starts_with(path, folders[i]))
			return !starts_with(path, "/usr/local/") && !starts_with(path, "/usr/src/");
	return false;
}

static bool is_compared(const struct decode *decode, const struct module *module)
{
	if (!module || !module->image)
		return false;
	if (decode->strands->code == COMPARE_NAMED) {
		vector_each(name, &decode->session->display.modules.all)
			if (module_is_named(module, *name))
				return true;
		return false;
	}
	return *module->path != '[' &&
	       (decode->strands->code == COMPARE_OWN ? !is_installed(module->path)
						     : !strstr(module->name, ".so"));
}

/** In a file with lines, code without any is that of static libraries, such as malloc. */
static bool is_foreign(const struct decode *decode, uint32_t function)
{
	struct modules *modules = &decode->session->trace->modules;
	struct lines *lines =
		decode->strands->code == COMPARE_OWN ? function_lines(modules, function) : NULL;
	struct source_place place;
	return lines && !lines_are_empty(lines) &&
	       !lines_place(lines, modules->functions.items[function].vaddr, &place);
}

static bool list_module(struct decode *decode, const struct module *module)
{
	if (!vector_extend(&decode->listed_modules, module->id + 1))
		return false;
	if (decode->strands->is_surveyed || decode->listed_modules.items[module->id])
		return true;
	decode->listed_modules.items[module->id] = true;
	struct identity identity = image_identity(module->image);
	struct strand_module listed = {
		strdup(module->name), hash_text(identity.code_hash, (const char *)identity.build_id,
						identity.build_id_size)
	};
	if (listed.name && vector_push(&decode->strands->modules, listed))
		return true;
	free(listed.name);
	return false;
}

/** Returns the id of the branch that ends @block, NOT_DIGESTED, or 0 without memory. */
static uint64_t identify(struct decode *decode, const struct block *block)
{
	const struct trace *trace = decode->session->trace;
	struct function function = trace->modules.functions.items[block->function];
	if (!vector_extend(&decode->block_ids.all, block->index + 1))
		return 0;
	uint64_t *id = &decode->block_ids.all.items[block->index];
	if (function.is_stub || block->flags & BLOCK_CHANGING ||
	    !is_compared(decode, function.module) || is_foreign(decode, block->function))
		return *id = NOT_DIGESTED;
	if (!list_module(decode, function.module))
		return 0;
	return *id = hash_mix(hash_name(function.module->name),
			      block_detail(trace->graph, block)->end) |
		     2;
}

static struct code_point locate(const struct decode *decode, uint64_t vaddr)
{
	const struct trace *trace = decode->session->trace;
	return graph_locate(trace->graph, &trace_decoder(trace)->view, vaddr);
}

/** Where a return leads follows from the calls, and generated code has no lasting addresses. */
static uint64_t outcome_of(const struct decode *decode, const struct step *step)
{
	if ((step->flags & (BRANCH_INDIRECT | BRANCH_RETURN)) != BRANCH_INDIRECT || !step->to)
		return step->flags & BRANCH_NOT_TAKEN;
	struct code_point target = locate(decode, step->to);
	const struct module *module =
		decode->session->trace->modules.functions.items[target.function].module;
	return module && module->image ? target.module_vaddr : 0;
}

static char *copy_text(const char *text, bool *failed)
{
	char *copy = text ? strdup(text) : NULL;
	*failed |= text && !copy;
	return copy;
}

static struct code_site describe(const struct decode *decode, struct code_point point, bool *failed)
{
	struct modules *modules = &decode->session->trace->modules;
	const struct module *module = modules->functions.items[point.function].module;
	char line[LINE_BYTES];
	bool has_line = point.vaddr && describe_source_line(modules, &point, line, sizeof(line));
	const char *target = modules->functions.items[point.function].is_stub
				     ? module_plt_name(module, point.module_vaddr)
				     : NULL;
	AUTO(free) char *callee = target ? demangle(target) : NULL;
	return (struct code_site){ copy_text(callee ? FORMATTED("%s@plt", callee)
						    : function_name(modules, point.function),
					     failed),
				   copy_text(module ? module->name : NULL, failed),
				   copy_text(has_line ? line : NULL, failed), point.module_vaddr };
}

static void add_site(const struct decode *decode, struct code_sites *sites, struct code_point point,
		     bool *failed)
{
	*failed |= !vector_reserve(&sites->all, sites->all.count + 1);
	if (!*failed)
		sites->all.items[sites->all.count++] = describe(decode, point, failed);
}

static bool tell(const struct decode *decode, const struct stepper *thread, const struct step *step,
		 uint64_t site_id, struct branch_story *story)
{
	bool failed = false;
	*story = (struct branch_story){ true,
					site_id,
					step->flags,
					trace_now_ns(decode->session->trace),
					thread->instructions + step->count,
					thread->thread->pid,
					thread->thread->tid };
	add_site(decode, &story->stack, locate(decode, step->from), &failed);
	for (const struct frame *frame = thread->stack->top;
	     frame->kind != FRAME_BASE && story->stack.all.count < MAX_TOLD_FRAMES; frame--) {
		if (frame->kind == FRAME_LOCAL || frame[-1].kind == FRAME_BASE)
			continue;
		// The byte before a return address is in the call, and so in its source line.
		add_site(decode, &story->stack,
			 frame->kind == FRAME_CALL && frame->return_vaddr
				 ? locate(decode, frame->return_vaddr - 1)
				 : (struct code_point){ .function = frame[-1].function },
			 &failed);
	}
	if (step->to)
		story->target = describe(decode, locate(decode, step->to), &failed);
	return !failed;
}

static void finish(struct decode *decode, struct strand *strand)
{
	strand->next_checkpoint = UINT64_MAX;
	decode->unfinished--;
}

/** The branch that is being counted is near the one that the search asks about. */
static bool follow_story(struct decode *decode, const struct stepper *thread,
			 const struct step *step, uint64_t site_id, struct strand *strand)
{
	uint64_t index = strand->count - 1;
	bool failed = false;
	if (index < strand->start)
		return tell(decode, thread, step, site_id, &strand->before);
	if (index == strand->start && !tell(decode, thread, step, site_id, &strand->at))
		return false;
	if (step->flags & BRANCH_CALL && step->to && !(step->flags & BRANCH_SYSTEM))
		add_site(decode, &strand->calls, locate(decode, step->to), &failed);
	if (strand->calls.all.count == NEXT_CALLS || index - strand->start == MAX_STORY_BRANCHES)
		finish(decode, strand);
	return !failed;
}

static bool add_checkpoint(struct decode *decode, struct strand *strand)
{
	if (!vector_push(&strand->checkpoints, strand->hash))
		return false;
	if (!decode->strands->is_surveyed &&
	    strand->checkpoints.count == decode->strands->most_checkpoints) {
		strand->checkpoints.count /= 2;
		for (size_t i = 0; i < strand->checkpoints.count; i++)
			strand->checkpoints.items[i] = strand->checkpoints.items[2 * i + 1];
		strand->stride *= 2;
	}
	strand->next_checkpoint += strand->stride;
	if (strand->next_checkpoint > strand->end)
		finish(decode, strand);
	return true;
}

static void restart(struct strand *strand)
{
	strand->count = strand->hash = strand->checkpoints.count = 0;
	strand->next_checkpoint = strand->is_told  ? strand->start
				  : strand->stride ? strand->start + strand->stride
						   : UINT64_MAX;
}

static bool begin_strand(struct decode *decode, struct stepper *thread, const struct block *block)
{
	struct strands *strands = decode->strands;
	thread->context = (void *)++decode->met;
	if (decode->met <= strands->all.count)
		return true;
	const char *name = function_module_name(&decode->session->trace->modules, block->function);
	return vector_push(&strands->all, (struct strand){ .end = UINT64_MAX,
							   .stride = 1,
							   .next_checkpoint = 1,
							   .program_id = hash_name(name),
							   .start_ns = thread->thread->start_ns });
}

static bool take_step(void *context, struct stepper *thread, const struct step *step)
{
	struct decode *decode = context;
	const struct block *block = step->place.block;
	if (!step->count)
		return true;
	uint64_t id = block->index < decode->block_ids.all.count
			      ? decode->block_ids.all.items[block->index]
			      : 0;
	if (unlikely(!id) && !(id = identify(decode, block)))
		return false;
	if (id == NOT_DIGESTED || !(step->flags & BRANCH))
		return true;
	if (unlikely(!thread->context) &&
	    !selection_has(&decode->session->selection, thread->thread))
		return true;
	if (unlikely(!thread->context) && !begin_strand(decode, thread, block))
		return false;

	struct strand *strand = &decode->strands->all.items[(size_t)thread->context - 1];
	digest_add(&thread->digest, id, outcome_of(decode, step));
	strand->hash = thread->digest.hash;
	strand->count = thread->digest.count;
	bool has_memory = strand->count < strand->next_checkpoint ||
			  (strand->is_told ? follow_story(decode, thread, step, id, strand)
					   : add_checkpoint(decode, strand));
	thread->digest.limit = strand->next_checkpoint;
	return has_memory;
}

static void end_strand(void *context, struct stepper *thread, bool for_good)
{
	(void)for_good;
	const struct decode *decode = context;
	if (!thread->context)
		return;
	struct strand *strand = &decode->strands->all.items[(size_t)TAKE(thread->context) - 1];
	strand->hash = thread->digest.hash;
	strand->count = thread->digest.count;
	thread->digest = (struct digest){ 0 };
}

static int take_facts(struct session *session, struct run_facts *run, struct ptsight_error *error)
{
	struct summary summary = { 0 };
	struct session unfiltered = *session; // a module may run in the other alone
	unfiltered.display.modules = (struct names){ 0 };
	unfiltered.selection = (struct selection){ 0 };
	int status = session_summarise(session, NULL, &summary, error);
	if (status == 0)
		status = session_check(&unfiltered, &summary, error);
	free(run->command);
	run->command = TAKE(summary.facts.command);
	run->completeness = summary.completeness;
	summary_fini(&summary);
	return status;
}

int strands_decode(struct strands *strands, struct session *session, struct run_facts *run,
		   struct ptsight_error *error)
{
	AUTO(decode) struct decode decode = { strands, session };
	enum prediction_source unused;
	struct step_sink sink = { &decode,
				  take_step,
				  .end = end_strand,
				  .wanted = ALL_STEPS,
				  .ids = &decode.block_ids,
				  .source = &unused };
	vector_each(strand, &strands->all) {
		restart(strand);
		decode.unfinished += strand->next_checkpoint != UINT64_MAX;
		sink.wants_stack |= strand->is_told;
	}
	session->profile_options.steps = &sink;
	session->input.source.path = run->path;
	if (!input_is_stored(&session->input) &&
	    (!strcmp(run->path, "-") || access(run->path, F_OK) == 0))
		return fail(error, ESPIPE,
			    "--first reads a run several times, so save it to a file");
	TRY(session_open(session, error));
	if (!session->source.setup.has_pt)
		return fail(error, ENODATA,
			    "it has no full flow; record with --backend soft or pt");
	for (int more = 1; more && (decode.unfinished || !strands->is_surveyed);)
		TRY(more = session_read(session, error));
	if (!strands->is_surveyed)
		TRY(take_facts(session, run, error));
	strands->is_surveyed = true;
	return 0;
}

void strands_fini(struct strands *strands)
{
	vector_each(strand, &strands->all) {
		vector_fini(&strand->checkpoints);
		branch_story_fini(&strand->before);
		branch_story_fini(&strand->at);
		code_sites_fini(&strand->calls);
	}
	vector_each(module, &strands->modules)
		free(module->name);
	vector_fini(&strands->all);
	vector_fini(&strands->modules);
}
