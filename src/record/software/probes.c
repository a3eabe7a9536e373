// A probe belongs to a function of a file, so all processes that map the file share it.
#include "record/software/probes.h"

#include "record/software/state.h"
#include "symbol/parameters.h"

#define DEFINITIONS_STREAM UINT32_MAX
#define CUT_MARK "..."

_Static_assert(MAX_PARAMETERS == MAX_FETCHES, "each parameter has a fetch");

struct made_probe {
	struct mark mark;
	struct parameters parameters;
	uint32_t call_id, return_id;
};

static bool has_text(const struct parameter *parameter)
{
	return parameter->kind >= VALUE_STRING;
}

static bool varies(const struct parameter *parameter)
{
	return parameter->kind == VALUE_OTHER || parameter->value.base == BASE_UNKNOWN ||
	       parameter->value.is_in_memory || parameter->enumerators.count || has_text(parameter);
}

/** Tabs part a definition, and spaces and colons its fields. */
static void print_without(FILE *out, const char *text, const char *separators)
{
	for (const char *at = text; *at && at - text < NAME_MAX; at++)
		putc(strchr(separators, *at) ? '_' : *at, out);
}

static void print_field(FILE *out, const char *name, const struct parameter *parameter)
{
	static const char letters[] = { [VALUE_OTHER] = 'x',
					[VALUE_SIGNED] = 'i',
					[VALUE_UNSIGNED] = 'u',
					[VALUE_FLOAT] = 'f',
					[VALUE_POINTER] = 'x' };
	print_without(out, name ?: "", "\t :");
	if (has_text(parameter))
		fputs(":str? ", out);
	else
		fprintf(out, ":%c%u%s ", letters[parameter->kind], 8 * parameter->size,
			varies(parameter) ? "?" : "");
}

/** Sends the definition of the call's event, or with @returns of the other, and stores its id. */
static int define(struct recorder *recorder, struct made_probe *made, struct lines *lines,
		  bool returns, struct ptsight_error *error)
{
	const struct parameters *parameters = &made->parameters;
	struct source_place place;
	AUTO(free) char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	TRY_MEMORY(out, error);
	fprintf(out, "%s\t", event_kind_name(returns ? EVENT_RETURN : EVENT_CALL));
	print_without(out, made->mark.name, "\t");
	fputs(returns ? RETURN_SUFFIX "\t" : "\t", out);
	if (lines_declaration(lines, made->mark.module_vaddr, &place)) {
		print_without(out, place.file, "\t");
		fprintf(out, ":%u", place.line);
	}
	putc('\t', out);
	for (unsigned i = 0; !returns && i < parameters->count; i++)
		print_field(out, parameters->all[i].name, &parameters->all[i]);
	if (returns && parameters->has_result)
		print_field(out, "result", &parameters->result);
	TRY_MEMORY(fclose(out) == 0, error);

	*(returns ? &made->return_id : &made->call_id) = ptsight_id_of(text, size);
	AUTO(event_batch)
	struct event_batch batch = { recorder->sideband.sink, DEFINITIONS_STREAM, 1 };
	struct stored_event event = { PTSIGHT_ID_DEFINITION, (uint16_t)size, NO_EVENT_CPU,
				      NO_THREAD, NO_THREAD };
	TRY(event_batch_add(&batch, &event, text, error));
	return event_batch_flush(&batch, error);
}

/** Returns the function's first jump or return, and stores whether any jump leads to its entry. */
static uint64_t find_jumps(const struct module *module, struct range range, bool *may_loop)
{
	struct x86_insn insn;
	uint64_t first = range.end;
	for (uint64_t at = range.start; at < range.end && module_decode(module, at, &insn);
	     at += insn.length) {
		if (insn.class != X86_PLAIN && insn.class != X86_CALL &&
		    insn.class != X86_CALL_INDIRECT)
			first = MIN(first, at);
		*may_loop |= (insn.class == X86_JUMP || insn.class == X86_CONDITIONAL) &&
			     x86_target(&insn, at) == range.start;
	}
	return first;
}

static struct fetch fetch_of(const struct parameter *parameter)
{
	return (struct fetch){ parameter->value, parameter->length, (uint8_t)parameter->size,
			       parameter->kind == VALUE_STRING		   ? TEXT_TERMINATED
			       : parameter->kind == VALUE_SLICE		   ? TEXT_COUNTED
			       : parameter->kind == VALUE_STRING_REFERENCE ? TEXT_INDIRECT
									   : TEXT_NONE };
}

static int make_probe(struct recorder *recorder, struct made_probe *made, struct probe *probe,
		      struct ptsight_error *error)
{
	const struct mark *mark = &made->mark;
	struct parameters *parameters = &made->parameters;
	struct range range = symbols_find(&mark->module->symbols, mark->module_vaddr);
	uint64_t first_jump = range.symbol ? find_jumps(mark->module, range, &probe->may_loop) : 0;
	if (mark->kind == MARK_TRIGGER) {
		probe->slow_ns = recorder->options.slow_ns;
		return 0;
	}
	struct lines *lines = module_lines(&recorder->marks.modules, mark->module);
	int is_described =
		lines ? parameters_find(lines, mark->module_vaddr, first_jump, parameters) : -1;
	TRY_MEMORY(is_described >= 0, error);
	if (!is_described)
		parameters_assume(mark->module_vaddr, parameters);
	// GCC takes the result out of such a clone if no caller uses it, and DWARF does not tell.
	if (range.symbol && range.symbol->name && strstr(range.symbol->name, ".isra."))
		parameters->result.value.base = BASE_UNKNOWN;
	if (parameters->is_also_inlined)
		recorder_warn(recorder,
			      FORMATTED("calls of %s that the compiler has inlined make no events; "
					"mark it noinline to have all",
					mark->name));
	for (; probe->count < parameters->count; probe->count++)
		probe->fetches[probe->count] = fetch_of(&parameters->all[probe->count]);
	probe->result_count = parameters->has_result;
	probe->result = fetch_of(&parameters->result);
	TRY(define(recorder, made, lines, false, error));
	return define(recorder, made, lines, true, error);
}

static bool is_for(const struct made_probe *made, const struct mark *mark)
{
	return made->mark.module == mark->module && made->mark.module_vaddr == mark->module_vaddr &&
	       made->mark.kind == mark->kind && made->mark.name == mark->name;
}

int probes_add(struct recorder *recorder, const struct mark *mark, struct waypoint_list *waypoints,
	       struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	struct probes *probes = &soft->probes;
	size_t index = 0;
	while (index < probes->all.count && !is_for(probes->all.items[index], mark))
		index++;
	if (index == MAX_PROBES)
		return recorder_omit(
			recorder, OMISSION_LOST_EVENTS,
			"more than 1024 functions have the names given to --args; name a rarer one",
			error);
	if (index == probes->all.count) {
		AUTO(free) struct made_probe *new = calloc(1, sizeof(*new));
		TRY_MEMORY(new &&vector_push(&probes->all, new), error);
		TAKE(new)->mark = *mark;
		TRY(make_probe(recorder, probes->all.items[index],
			       &soft->segment.shmem->probes[index], error));
	}
	uint64_t distance = probes->all.items[index]->parameters.vaddr - mark->module_vaddr;
	bool fetches = mark->kind == MARK_ARGUMENTS;
	struct waypoint entry = { mark->vaddr,
				  WAYPOINT_ENTER | (fetches && !distance ? WAYPOINT_FETCH : 0),
				  index };
	TRY_MEMORY(
		vector_push(&waypoints->all, entry) &&
			(!fetches || !distance ||
			 vector_push(&waypoints->all, (struct waypoint){ mark->vaddr + distance,
									 WAYPOINT_FETCH, index })),
		error);
	return 0;
}

static const char *find_enumerator(const struct parameter *parameter, uint64_t value)
{
	vector_each(enumerator, &parameter->enumerators)
		if (!((enumerator->value ^ value) << (64 - 8 * parameter->size)))
			return enumerator->name;
	return NULL;
}

static void put_fetched(struct payload_builder *out, const struct parameter *parameter,
			struct cursor *rest)
{
	struct fetched fetched = { 0 };
	char text[UINT8_MAX + sizeof(CUT_MARK)] = "";
	cursor_read(rest, &fetched, sizeof(fetched));
	cursor_read(rest, text, fetched.text_size);
	uint64_t value = fetched.value;
	const char *name = find_enumerator(parameter, value);
	// Text ends at a NUL, which a slice may have within it.
	if (fetched.is_cut || strlen(text) < fetched.text_size)
		memcpy(text + strlen(text), CUT_MARK, sizeof(CUT_MARK));
	if (!varies(parameter))
		payload_add(out, &value, parameter->size);
	else if (fetched.has_text || (fetched.has_value && name))
		payload_add_text(out, name ?: text, NAME_MAX);
	else if (fetched.has_value && (value || !has_text(parameter)))
		payload_add_number(out, value, parameter->size);
	else
		payload_add_null(out);
}

int probes_take_note(struct probes *probes, const struct note *note, const char *payload,
		     struct stored_event event, struct event_batch *batch,
		     struct ptsight_error *error)
{
	if (note->probe.index >= probes->all.count)
		return 0;
	const struct made_probe *made = probes->all.items[note->probe.index];
	const struct parameters *parameters = &made->parameters;
	struct payload_builder *out = &probes->payload;
	struct cursor rest = cursor_of(payload, note->payload_size);
	uint64_t call_ns = note->probe.call_ns;
	out->bytes.count = 0;
	for (unsigned i = 0; !call_ns && i < parameters->count; i++)
		put_fetched(out, &parameters->all[i], &rest);
	if (call_ns && parameters->has_result)
		put_fetched(out, &parameters->result, &rest);
	payload_add(out, &call_ns, call_ns ? sizeof(call_ns) : 0);
	TRY_MEMORY(!out->failed, error);
	event.id = call_ns ? made->return_id : made->call_id;
	event.size = (uint16_t)out->bytes.count;
	return event_batch_add(batch, &event, out->bytes.items, error);
}

void probes_fini(struct probes *probes)
{
	vector_each(made, &probes->all) {
		parameters_fini(&(*made)->parameters);
		free(*made);
	}
	vector_fini(&probes->all);
	vector_fini(&probes->payload.bytes);
}
