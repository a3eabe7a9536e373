// Runs code whose every branch is known: in the first thread, and then as its argument says.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

void *walk(void *turns);
__asm__(".text\n"
	".type walk, @function\n"
	"walk: mov %edi, %eax\n"
	"top: dec %eax\n"
	"jnz top\n"
	"middle: xor %eax, %eax\n"
	"call leaf\n"
	"back: ret\n"
	".size walk, . - walk\n"
	".type leaf, @function\n"
	"leaf: ret\n"
	".size leaf, . - leaf\n");

int main(int argc, char **argv)
{
	pthread_t thread;
	walk((void *)3);
	for (const char *at = argc > 1 ? argv[1] : ""; *at; at++) {
		if (*at == 't' && !pthread_create(&thread, 0, walk, (void *)5))
			pthread_join(thread, 0);
		if (*at == 'l')
			((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "plugged"))();
		if (*at == 'x')
			execl("./other", "other", NULL);
		if (*at == 'p')
			pause();
		if (*at == 'w')
			walk((void *)100000);
	}
	return 0;
}
