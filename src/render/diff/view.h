// A comparison as text or JSON, and the gate's verdict in words.
#pragma once

#include "render/report/print.h"
#include "result/divergence.h"

/** These write a change with its sign, such as "+1,200" and "+3.50%", and return @buffer. */
const char *change_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change);
const char *change_percent_text(char buffer[COUNT_TEXT_BYTES + 1], struct change change);

#define CHANGE_TEXT(change) change_text((char[COUNT_TEXT_BYTES + 1]){ 0 }, change)
#define CHANGE_PERCENT_TEXT(change) change_percent_text((char[COUNT_TEXT_BYTES + 1]){ 0 }, change)

void diff_print_text(FILE *out, const struct display *display, const struct diff *diff);

void diff_print_json(FILE *out, const struct diff *diff);

/** Sends how the gate has decided to the display's warnings. */
void diff_explain_verdict(const struct display *display, const struct diff *diff);

void divergence_print_text(FILE *out, const struct divergence *divergence);
void divergence_print_json(FILE *out, const struct divergence *divergence);
