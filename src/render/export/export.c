// The formats, and what they all say of a trace.
#include "render/export/export.h"

static const struct exporter *const exporters[] = {
	&callgrind_exporter,	&ctf_exporter,	    &html_exporter,  &lcov_exporter,
	&llvm_profile_exporter, &perfetto_exporter, &pprof_exporter, &sqlite_exporter,
};

int exporter_find(const char *name, const struct exporter **exporter, struct ptsight_error *error)
{
	char names[128] = "";
	for (size_t i = 0; i < ARRAY_SIZE(exporters); i++) {
		*exporter = exporters[i];
		if (strcmp(name, exporters[i]->name) == 0)
			return 0;
		snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%s",
			 i ? ", " : "", exporters[i]->name);
	}
	return fail(error, EINVAL, "there is no format '%s'; use %s", name, names);
}

static bool is_export(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(exporters); i++)
		if (exporters[i]->is_at && exporters[i]->is_at(path))
			return true;
	return false;
}

const struct output_kind export_kind = { "file of an export", is_export, .keeps_others = true };
