// C++ names are demangled, overloads stay apart, and a C name is left as it is.
// build: c++ -O1 {src} -o {out}
// calls: f 2
// calls: shapes::area(int) 3
// calls: shapes::area(double) 4
#include "case.h"

extern "C" REAL void f()
{
	sink++;
}

namespace shapes
{
REAL void area(int)
{
	sink++;
}
REAL void area(double)
{
	sink += 2;
}
} // namespace shapes

int main()
{
	for (int i = 0; i < 2; i++)
		f();
	for (int i = 0; i < 3; i++)
		shapes::area(1);
	for (int i = 0; i < 4; i++)
		shapes::area(1.0);
}
