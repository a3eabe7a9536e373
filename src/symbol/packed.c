// Keys are stored in packs: never change how they are made.
#include "symbol/packed.h"

static const char *identity_text(const struct identity *identity, char text[KEY_ID_BYTES])
{
	build_id_format(identity->build_id, identity->build_id_size, text);
	if (identity->code_hash)
		sprintf(text + strlen(text), "#%016lx", identity->code_hash);
	return *text ? text : NULL;
}

struct pack_key module_key(const struct module *module, enum pack_role role, char id[KEY_ID_BYTES])
{
	if (role == PACK_KCORE || role == PACK_KALLSYMS)
		return (struct pack_key){ role };
	if (role != PACK_PERF_MAP)
		return (struct pack_key){ role, module->path,
					  identity_text(&module->identity, id) };
	sprintf(id, "%u", module->jit_pid);
	return (struct pack_key){ role, .id = id };
}

struct pack_key supplement_key(const struct identity *wanted, char id[KEY_ID_BYTES])
{
	return (struct pack_key){ PACK_SUPPLEMENT, .id = identity_text(wanted, id) };
}

struct pack_key split_key(uint64_t unit_id, char id[KEY_ID_BYTES])
{
	sprintf(id, "%016lx", unit_id);
	return (struct pack_key){ PACK_SPLIT, .id = id };
}

struct image *packed_image(const struct pack *pack, struct pack_key key)
{
	const struct file_part *part = pack_find(pack, key);
	struct ptsight_error ignored;
	struct image *image;
	return part && image_open_part(part, pack->name, &image, &ignored) == 0 ? image : NULL;
}

int fail_not_packed(const struct pack *pack, const char *path, struct ptsight_error *error)
{
	return fail(error, ENODATA,
		    "%s is not in the pack %s; pack the trace again, where the recorded file is or "
		    "with --symfs DIR",
		    path, pack->name);
}

bool module_try_packed(const struct pack *pack, struct module *module, enum pack_role role)
{
	AUTO(image) struct image *image = packed_image(pack, MODULE_KEY(module, role));
	if (!image || !image_matches(image, &module->identity)) {
		fail_not_packed(pack, module->path, &module->problem);
		return false;
	}
	module->image = TAKE(image);
	return true;
}

int modules_read_text(const struct modules *modules, struct pack_key key, const char *path,
		      size_t most, struct text_file *file, struct ptsight_error *error)
{
	*file = (struct text_file){ 0 };
	if (!modules->pack)
		return text_file_read(file, path, most, error);
	const struct file_part *part = pack_find(modules->pack, key);
	return part ? text_file_read_part(file, part, path, most, error)
		    : fail_not_packed(modules->pack, path, error);
}
