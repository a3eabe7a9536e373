// Each of these writes what one file says of one command.
#pragma once

#include "outline.h"

void write_man_page(FILE *out, const struct outline *outline);

/** Writes the command's row in ptsight(1). */
void write_man_row(FILE *out, const struct outline *outline);

void write_bash(FILE *out, const struct outline *outline);
void write_zsh(FILE *out, const struct outline *outline);
void write_fish(FILE *out, const struct outline *outline);
