// A library that reuses another's addresses is decoded and named as itself.
// build: cc -O1 -shared -fPIC -DALPHA {src} -o alpha.so && cc -O1 -shared -fPIC -DBETA {src} -o beta.so && cc -O1 {src} -o {out}
// calls: alpha 3
// calls: beta 5
// edge: beta beta_step 20
#include "case.h"

#if defined ALPHA
REAL int alpha(void)
{
	return 1;
}
#elif defined BETA
static REAL int beta_step(int i)
{
	return i;
}

REAL int beta(void)
{
	int sum = 0;
	for (int i = 0; i < 4; i++)
		sum += beta_step(i);
	return sum;
}
#else
#include <dlfcn.h>
#include <stdio.h>

REAL void use(const char *path, const char *name, int times)
{
	void *library = dlopen(path, RTLD_NOW);
	int (*function)(void) = (int (*)(void))dlsym(library, name);
	while (times--)
		printf("%d\n", function());
	dlclose(library);
}

int main(void)
{
	use("./alpha.so", "alpha", 3);
	use("./beta.so", "beta", 5);
}
#endif
