// What this machine can record, and how to allow more.
#pragma once

#include <stdbool.h>
#include <stdio.h>

/** Tries the hardware back ends, which changes nothing, and prints the outcome. */
void doctor_print(FILE *out, bool as_json);
