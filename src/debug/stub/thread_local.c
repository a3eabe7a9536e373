// Thread-local variables, for GDB. glibc describes the one field that is not part of the ABI for
// libthread_db, by a symbol whose address GDB tells us.
#include <sys/ptrace.h>
#include <sys/user.h>

#include "debug/stub/parts.h"
#include "record/software/payload.h"

#define MODULE_ID_SYMBOL "_thread_db_link_map_l_tls_modid"
#define VECTOR_ENTRY_BYTES 16
#define NOT_ALLOCATED UINT64_MAX

bool take_symbol(struct stub *stub, struct request *request, struct reply *reply)
{
	uint64_t vaddr;
	if (request_number(request, &vaddr))
		stub->module_id_layout = vaddr;
	bool is_invitation = request_skip(request, ":") && !*request->at;
	reply_text(reply, is_invitation ? "qSymbol:" : "OK");
	if (is_invitation)
		reply_hex(reply, MODULE_ID_SYMBOL, strlen(MODULE_ID_SYMBOL));
	return true;
}

static bool read_word(const struct stub *stub, uint64_t vaddr, uint64_t *word)
{
	return memory_read(stub->run.memory, vaddr, word, sizeof(*word));
}

/** A static program has no link map, and is the first module. */
static bool find_module_id(const struct stub *stub, uint64_t link_map, uint64_t *id)
{
	struct {
		uint32_t bits, count, offset;
	} field;
	*id = 1;
	return !link_map ||
	       (memory_read(stub->run.memory, stub->module_id_layout, &field, sizeof(field)) &&
		read_word(stub, link_map + field.offset, id));
}

/** The thread's second word points at its vector of blocks, whose length comes before it. */
bool locate_thread_local(struct stub *stub, struct request *request, struct reply *reply)
{
	pid_t tid;
	struct user_regs_struct regs;
	uint64_t offset, link_map, id, vector, length, block;
	if (!read_thread_id(request, &tid) || !request_skip(request, ",") ||
	    !request_pair(request, &offset, &link_map) || !find_thread(stub, tid) ||
	    ptrace(PTRACE_GETREGS, tid, 0, &regs) < 0 || !find_module_id(stub, link_map, &id) ||
	    !read_word(stub, regs.fs_base + sizeof(uint64_t), &vector) ||
	    !read_word(stub, vector - VECTOR_ENTRY_BYTES, &length) || !id || id > length ||
	    !read_word(stub, vector + id * VECTOR_ENTRY_BYTES, &block) || !block ||
	    block == NOT_ALLOCATED)
		return false;
	reply_format(reply, "%lx", block + offset);
	return true;
}
