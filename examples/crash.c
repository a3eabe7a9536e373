// A crash that leaves no backtrace: a copy runs over the return address, and the function returns
// to address 0.
#include <string.h>

struct message {
	size_t size;
	char text[64];
};

static void copy_name(const struct message *message)
{
	char name[8];
	memcpy(name, message->text, message->size);
}

static void handle(const struct message *message)
{
	if (message->size)
		copy_name(message);
}

int main(void)
{
	handle(&(struct message){ 64, "short" });
	return 0;
}
