// The table of commands. Each has NAME_command in this folder; the help has them in this order.
#pragma once

#include "cli/syntax.h"

// clang-format off
#define COMMANDS(X) \
	X(top) X(record) X(report) X(view) X(merge) X(script) X(annotate) X(diff) X(events) \
	X(export) X(pack) X(debug) X(vm) X(import) X(info) X(dump) X(doctor)
// clang-format on

#define DECLARE_COMMAND(name) extern const struct command name##_command;
COMMANDS(DECLARE_COMMAND)

#define POINT_AT_COMMAND(name) &name##_command,
