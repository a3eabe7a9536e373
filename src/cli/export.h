// What export, view and diff share.
#pragma once

#include "render/export/export.h"
#include "session/session.h"

/** An export that is a file replaces one of any format, and keeps anything else as NAME.old. */
extern const struct output_kind export_kind;

/** Fails unless @path is fit for an export of the input, which is the default one if need be. */
int export_check_path(struct input_options *input, const char *path, struct ptsight_error *error);

/** Decodes the input of @session, and writes its summary to @path. */
int export_summary(struct session *session, const struct exporter *exporter, const char *path,
		   struct ptsight_error *error);
