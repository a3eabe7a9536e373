// Runs a target on the inputs that it is given, in a build without libFuzzer.
//
// usage: PTSIGHT_FUZZ=TARGET fuzz FILE...
#include <stdio.h>

#include "base/input.h"
#include "fuzz.h"

int main(int argc, char **argv)
{
	LLVMFuzzerInitialize(&argc, &argv);
	for (int i = 1; i < argc; i++) {
		struct ptsight_error error;
		struct input input;
		if (input_open(&input, argv[i], &error) < 0 ||
		    input_fill(&input, INPUT_BUFFER_BYTES, &error) < 0)
			found("%s", error.message);
		fprintf(stderr, "%s\n", argv[i]);
		LLVMFuzzerTestOneInput(input_bytes(&input), input_available(&input));
		input_close(&input);
	}
	return 0;
}
