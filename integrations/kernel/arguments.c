// The probe that fits any tracepoint, and the names and types of its arguments, from the kernel's
// BTF. Documentation/bpf/btf.rst has that format.
#include "parts.h"

#include <linux/kernel_read_file.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <uapi/linux/btf.h>

#define BTF_PATH "/sys/kernel/btf/vmlinux"
#define CALLER_PREFIX "__traceiter_" // each tracepoint has such a function, with its arguments
#define REGISTER_ARGUMENTS 5	     // after the probe's data

struct prototypes {
	void *file;
	const char *strings;
	const struct btf_type **types; // by id; 0 is void
	u32 type_count;
	u32 *callers; // the ids of those functions
	u32 caller_count;
};

bool raw_probes_are_on;

void raw_probe(const struct raw_event *event, u64 a, u64 b, u64 c, u64 d, u64 e, u64 f, u64 g,
	       u64 h, u64 i, u64 j, u64 k, u64 l)
{
	probe_begin();
	struct ptsight_record *record = READ_ONCE(raw_probes_are_on) ? ptsight_reserve() : NULL;
	if (record) {
		u64 *words = (u64 *)(record + 1);
		words[0] = a, words[1] = b, words[2] = c, words[3] = d, words[4] = e;
		// Past the last argument these are words of the caller's stack, and are not sent.
		if (event->count > REGISTER_ARGUMENTS) {
			words[5] = f, words[6] = g, words[7] = h, words[8] = i;
			words[9] = j, words[10] = k, words[11] = l;
		}
		ptsight_commit(record, event->id, event->count * sizeof(u64), current);
	}
	probe_end();
}
/** Returns how many bytes follow @type, or -1 for a kind that is newer than this code. */
static ssize_t trailer_bytes(const struct btf_type *type)
{
	size_t count = BTF_INFO_VLEN(type->info);
	switch (BTF_INFO_KIND(type->info)) {
	case BTF_KIND_INT:
	case BTF_KIND_VAR:
	case BTF_KIND_DECL_TAG:
		return sizeof(u32);
	case BTF_KIND_ARRAY:
		return sizeof(struct btf_array);
	case BTF_KIND_STRUCT:
	case BTF_KIND_UNION:
		return count * sizeof(struct btf_member);
	case BTF_KIND_ENUM:
		return count * sizeof(struct btf_enum);
	case BTF_KIND_ENUM64:
		return count * sizeof(struct btf_enum64);
	case BTF_KIND_FUNC_PROTO:
		return count * sizeof(struct btf_param);
	case BTF_KIND_DATASEC:
		return count * sizeof(struct btf_var_secinfo);
	default:
		return BTF_INFO_KIND(type->info) <= BTF_KIND_ENUM64 ? 0 : -1;
	}
}

/** The file is the running kernel's own, and so is trusted. */
static bool index_types(struct prototypes *prototypes)
{
	static const struct btf_type void_type;
	const struct btf_header *header = prototypes->file;
	const void *at = prototypes->file + header->hdr_len + header->type_off;
	const void *end = at + header->type_len;
	size_t most = header->type_len / sizeof(struct btf_type) + 1;
	prototypes->strings = prototypes->file + header->hdr_len + header->str_off;
	prototypes->types = vmalloc(most * sizeof(*prototypes->types));
	prototypes->callers = vmalloc(most * sizeof(*prototypes->callers));
	if (!prototypes->types || !prototypes->callers)
		return false;
	prototypes->types[prototypes->type_count++] = &void_type;
	while (at < end) {
		const struct btf_type *type = at;
		ssize_t more = trailer_bytes(type);
		if (more < 0)
			return false;
		if (BTF_INFO_KIND(type->info) == BTF_KIND_FUNC &&
		    strstarts(prototypes->strings + type->name_off, CALLER_PREFIX))
			prototypes->callers[prototypes->caller_count++] = prototypes->type_count;
		prototypes->types[prototypes->type_count++] = type;
		at += sizeof(*type) + more;
	}
	return true;
}

struct prototypes *prototypes_read(void)
{
	struct prototypes *prototypes = kzalloc(sizeof(*prototypes), GFP_KERNEL);
	if (prototypes &&
	    kernel_read_file_from_path(BTF_PATH, 0, &prototypes->file, INT_MAX, NULL,
				       READING_UNKNOWN) >= (ssize_t)sizeof(struct btf_header) &&
	    index_types(prototypes))
		return prototypes;
	prototypes_free(prototypes);
	return NULL;
}

void prototypes_free(struct prototypes *prototypes)
{
	if (!prototypes)
		return;
	vfree(prototypes->file);
	vfree(prototypes->types);
	vfree(prototypes->callers);
	kfree(prototypes);
}

static const struct btf_type *find_prototype(const struct prototypes *prototypes, const char *name)
{
	for (u32 i = 0; prototypes && i < prototypes->caller_count; i++) {
		const struct btf_type *caller = prototypes->types[prototypes->callers[i]];
		if (strcmp(prototypes->strings + caller->name_off + strlen(CALLER_PREFIX), name) ==
		    0)
			return prototypes->types[caller->type];
	}
	return NULL;
}

/** What is not a number, such as a pointer or a small struct, is shown in hex. */
static void add_type(const struct prototypes *prototypes, u32 id, struct definition *definition)
{
	const struct btf_type *type = prototypes->types[id];
	char letter = 'x';
	switch (BTF_INFO_KIND(type->info)) {
	case BTF_KIND_TYPEDEF:
	case BTF_KIND_VOLATILE:
	case BTF_KIND_CONST:
	case BTF_KIND_RESTRICT:
	case BTF_KIND_TYPE_TAG:
		add_type(prototypes, type->type, definition);
		return;
	case BTF_KIND_INT:
		letter = BTF_INT_ENCODING(*(const u32 *)(type + 1)) & BTF_INT_SIGNED ? 'i' : 'u';
		break;
	case BTF_KIND_ENUM:
		letter = 'i';
		break;
	}
	bool is_narrow = BTF_INFO_KIND(type->info) != BTF_KIND_PTR && is_power_of_2(type->size) &&
			 type->size < sizeof(u64);
	definition_add(definition, "%c%u", letter, is_narrow ? type->size * BITS_PER_BYTE : 64);
}

u32 prototypes_describe(const struct prototypes *prototypes, const char *name,
			struct definition *definition)
{
	const struct btf_type *prototype = find_prototype(prototypes, name);
	if (!prototype) {
		definition_add(definition, "rsi:x64 rdx:x64 rcx:x64 r8:x64 r9:x64");
		return REGISTER_ARGUMENTS;
	}
	const struct btf_param *arguments = (const struct btf_param *)(prototype + 1) + 1;
	u32 count = min_t(u32, BTF_INFO_VLEN(prototype->info) - 1, MAX_ARGUMENTS);
	for (u32 i = 0; i < count; i++) {
		definition_add(definition, "%s:", prototypes->strings + arguments[i].name_off);
		add_type(prototypes, arguments[i].type, definition);
		definition_add(definition, "@%zu ", i * sizeof(u64));
	}
	return count;
}
