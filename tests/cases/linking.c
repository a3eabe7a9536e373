// Every way of linking gives the same names and counts; a PLT stub is folded into its target.
// build: cc -O1 -fno-builtin {src} -o {out}
// build: cc -O1 -fno-builtin -Wl,-z,now {src} -o {out}
// build: cc -O1 -fno-builtin -fno-plt {src} -o {out}
// build: cc -O1 -fno-builtin -fcf-protection=full -Wl,-z,ibtplt {src} -o {out}
// build: cc -O1 -fno-builtin -fuse-ld=lld {src} -o {out}
// build: cc -O1 -fno-builtin -no-pie -fno-pie {src} -o {out}
// build: cc -O1 -fno-builtin -static-pie {src} -o {out}
// edge: main greet 100
// edge: greet puts 100
// stack: main greet puts
#include "case.h"
#include <stdio.h>

REAL void greet(void)
{
	puts("hello");
}

int main(void)
{
	for (int i = 0; i < 100; i++)
		greet();
}
