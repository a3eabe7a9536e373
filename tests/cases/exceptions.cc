// A clean-up runs under the frame that owns it; a catch resumes under the catching frame.
// build: c++ -O0 {src} -o {out}
// build: c++ -O2 -fno-optimize-sibling-calls {src} -o {out}
// calls: thrower 200
// calls: release 200
// edge: main after 200
// stack: main after
// stack: main rethrower guarded thrower
// never: thrower release
#include "case.h"

extern "C" {
REAL void release()
{
	sink++;
}
REAL void thrower()
{
	throw 1;
}

REAL void guarded()
{
	struct guard {
		~guard()
		{
			release();
		}
	} held;
	thrower();
}

REAL void rethrower()
{
	try {
		guarded();
	} catch (...) {
		sink++;
		throw;
	}
}

REAL void after()
{
	sink++;
}
}

int main()
{
	for (int i = 0; i < 200; i++) {
		try {
			rethrower();
		} catch (int) {
			after();
		}
	}
}
