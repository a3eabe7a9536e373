// The text for each address, made once.
#include "base/text.h"
#include "render/report/print.h"
#include "script/flow/script.h"
#include "symbol/demangle.h"
#include "symbol/lookup.h"
#include "symbol/near.h"
#include "x86/text.h"

#define NAME_BYTES 4096

static struct span keep(struct script *script, const char *text)
{
	size_t size = strlen(text);
	const char *copy = arena_copy(&script->label_memory, text, size);
	if (!copy)
		script->output.error = ENOMEM;
	return copy ? (struct span){ copy, size } : (struct span){ "", 0 };
}

static struct span keep_escaped(struct script *script, const char *text, const char *suffix)
{
	char escaped[NAME_BYTES + 8];
	size_t size = text_escape(escaped, NAME_BYTES, text);
	snprintf(escaped + size, sizeof(escaped) - size, "%s", suffix);
	return keep(script, escaped);
}

static void name(struct script *script, struct label *label)
{
	const struct modules *modules = &script->session->trace->modules;
	const struct function *function = &modules->functions.items[label->point.function];
	const char *target = function->is_stub
				     ? module_plt_name(function->module, label->point.module_vaddr)
				     : NULL;
	label->file =
		keep_escaped(script, function->module ? function->module->path : "[unknown]", "");
	if (!function_start_is_known(function))
		return;
	AUTO(free) char *plain = target ? demangle(target) : NULL;
	label->symbol =
		plain ? keep_escaped(script, plain, "@plt")
		      : keep_escaped(script, function_name(modules, label->point.function), "");
	label->offset = plain ? 0 : (int64_t)(label->point.module_vaddr - function->vaddr);
}

static bool is_graphed(const struct script *script, const struct label *label)
{
	const struct modules *modules = &script->session->trace->modules;
	for (const char *at = script->graph_functions; at && label->symbol.bytes && *at;
	     at += *at == ',') {
		char typed[NAME_BYTES];
		size_t size = name_span(at, ",");
		snprintf(typed, sizeof(typed), "%.*s", (int)size, at);
		if (function_is_named(modules, label->point.function, typed) ||
		    (size <= label->symbol.size && !memcmp(at, label->symbol.bytes, size) &&
		     strchr("(@", label->symbol.bytes[size])))
			return true;
		at += size;
	}
	return false;
}

/** Takes the names from the function's first label. A stub has another name at each entry. */
static void name_as_first(struct script *script, struct label *label)
{
	uint32_t function = label->point.function;
	const struct label *first = map_get(&script->first_labels, function);
	if (first) {
		label->symbol = first->symbol;
		label->file = first->file;
		label->is_shown = first->is_shown;
		label->is_graphed = first->is_graphed;
		label->offset = first->offset +
				(int64_t)(label->point.module_vaddr - first->point.module_vaddr);
		return;
	}
	label->is_shown = display_shows(&script->session->display, &script->session->trace->modules,
					function);
	name(script, label);
	label->is_graphed = is_graphed(script, label);
	if (!script->session->trace->modules.functions.items[function].is_stub &&
	    label->symbol.bytes && !map_put(&script->first_labels, function, label))
		script->output.error = ENOMEM;
}

static COLD void describe(struct script *script, struct label *label, uint64_t vaddr)
{
	unsigned fields = script->fields;
	*label = (struct label){ vaddr, naming_at(script, vaddr),
				 .point = graph_locate(script->session->trace->graph, script->view,
						       vaddr) };
	name_as_first(script, label);

	char text[2 * NAME_BYTES + 128];
	int used = sprintf(text, "%16lx", vaddr);
	if (fields & FIELD_SYM)
		used += sprintf(text + used, " %s",
				label->symbol.bytes ? label->symbol.bytes : "[unknown]");
	if (fields & FIELD_SYM && fields & FIELD_SYMOFF && label->symbol.bytes)
		used += sprintf(text + used, "%c0x%lx", label->offset < 0 ? '-' : '+',
				labs(label->offset));
	if (fields & FIELD_DSO)
		sprintf(text + used, " (%s)", label->file.bytes);
	label->text = keep(script, text);
}

static struct label *search(struct script *script, uint64_t vaddr)
{
	uint64_t naming = naming_at(script, vaddr);
	for (uint64_t key = hash_mix(hash_mix(0, naming), vaddr);; key++) {
		struct label *label = map_get(&script->labels, key);
		if (likely(label && label->vaddr == vaddr && label->naming == naming))
			return label;
		if (label)
			continue;
		label = arena_alloc(&script->label_memory, sizeof(*label));
		if (!label || !map_put(&script->labels, key, label))
			return NULL;
		describe(script, label, vaddr);
		return label;
	}
}

struct label *label_find(struct script *script, uint64_t vaddr)
{
	struct label *label = search(script, vaddr);
	if (!label) {
		script->output.error = ENOMEM;
		script->empty_label = (struct label){ .text = { "", 0 }, .file = { "", 0 } };
		return &script->empty_label;
	}
	if (script->last_label)
		script->last_label->next = label;
	return script->last_label = label;
}

struct span label_source_line(struct script *script, struct label *label)
{
	char text[NAME_BYTES];
	if (!label->source_line.bytes)
		label->source_line =
			keep_escaped(script,
				     describe_source_line(&script->session->trace->modules,
							  &label->point, text, sizeof(text))
					     ? text
					     : "",
				     "");
	return label->source_line;
}

struct span label_instruction(struct script *script, struct label *label,
			      const struct block_cursor *code)
{
	size_t size;
	const uint8_t *bytes = block_cursor_bytes(code, &size);
	if (label->instruction_bytes == bytes)
		return label->instruction;
	label->instruction_bytes = bytes;

	struct x86_insn insn;
	char text[2 * X86_TEXT_BYTES] = "", *at = text;
	x86_decode_in(code->detail->mode, bytes, size, &insn);
	if (script->fields & FIELD_INSNLEN)
		at += sprintf(at, " ilen: %u", insn.length);
	for (unsigned i = 0; script->fields & FIELD_INSN && i < insn.length; i++)
		at += sprintf(at, "%s %02x", i ? "" : " insn:", bytes[i]);
	if (script->fields & FIELD_DISASM)
		x86_text(code->detail->mode, bytes, size, label->vaddr, stpcpy(at, "\t\t"));
	return label->instruction = keep(script, text);
}

void labels_fini(struct script *script)
{
	map_fini(&script->labels);
	map_fini(&script->first_labels);
	script->last_label = NULL;
	arena_fini(&script->label_memory);
	script->label_memory = (struct arena){ 0 };
}
