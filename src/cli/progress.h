// A progress bar on stderr, for work that turns out to be long, and only on a terminal.
#pragma once

#include "base/progress.h"

extern const struct progress_sink progress_bar;
