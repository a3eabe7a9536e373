// The messages, as gem5 v24 prints them. Each m5op has the first, and then one with its arguments:
//
//   global: pseudo_inst::pseudoInst(35)
//   global: pseudo_inst::m5sum(0x8f3a11c2, 0x1, 0, 0, 0, 0x64)
//   global: pseudo_inst::writefile(0x404f40, 0x38, 0x0, 0x402048)
#include "input/gem5/m5ops.h"

#include "base/cleanup.h"
#include "base/io.h"

#define MAX_WAITING 256 // a core has one at a time, for a few cycles

static bool scan_arguments(const char *at, uint64_t *arguments, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if ((!scan_hex(&at, &arguments[i]) && !scan_word(&at, "0")) ||
		    !scan_word(&at, i + 1 < count ? ", " : ")"))
			return false;
	return true;
}

static bool may_carry_event(uint64_t function)
{
	return function == M5OP_SUM || function == M5OP_WRITE_FILE;
}

bool m5op_parse(const struct gem5_line *line, struct m5op *m5op)
{
	const char *at = line->message;
	if (!scan_word(&at, "pseudo_inst::"))
		return false;
	*m5op = (struct m5op){ line->tick, .cpu = NO_CORE, .core = NO_CORE };
	if (scan_word(&at, "m5sum(")) {
		m5op->function = M5OP_SUM;
		return scan_arguments(at, m5op->arguments, M5OP_ARGUMENTS);
	}
	if (scan_word(&at, "writefile(")) {
		m5op->function = M5OP_WRITE_FILE;
		return scan_arguments(at, m5op->arguments, WRITE_ARGUMENTS);
	}
	uint64_t function;
	if (!scan_word(&at, "pseudoInst(") || !scan_decimal(&at, &function) || !scan_word(&at, ")"))
		return false;
	m5op->function = (uint16_t)function;
	return !may_carry_event(m5op->function);
}

static int fail_temporary(struct ptsight_error *error)
{
	return fail_errno(error, "cannot keep the log's m5ops in %s", temporary_folder());
}

static int store(struct m5ops *m5ops, const struct m5op *m5op, struct ptsight_error *error)
{
	if (!may_carry_event(m5op->function))
		return 0;
	if (!m5ops->file) {
		AUTO(fd) int fd = open_temporary();
		if (fd < 0 || !(m5ops->file = fdopen(fd, "w+")))
			return fail_temporary(error);
		fd = -1; // NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it
	}
	return fwrite(m5op, sizeof(*m5op), 1, m5ops->file) == 1 ? 0 : fail_temporary(error);
}

struct m5op *m5ops_claim(struct m5ops *m5ops, uint16_t core, uint16_t cpu)
{
	struct m5op *found = NULL;
	vector_each(m5op, &m5ops->waiting)
		if (m5op->core == NO_CORE &&
		    (m5op->cpu == NO_CORE ? !found
					  : m5op->cpu == cpu && (!found || found->cpu != cpu)))
			found = m5op;
	if (found)
		found->core = core;
	return found;
}

/** Stores the oldest as long as they are claimed, or more than @most wait. */
static int store_waiting(struct m5ops *m5ops, size_t most, struct ptsight_error *error)
{
	size_t count = 0;
	for (; count < m5ops->waiting.count &&
	       (m5ops->waiting.items[count].core != NO_CORE || m5ops->waiting.count - count > most);
	     count++)
		TRY(store(m5ops, &m5ops->waiting.items[count], error));
	vector_drop(&m5ops->waiting, count);
	return 0;
}

int m5ops_add(struct m5ops *m5ops, struct m5op m5op, bool has_exec_lines,
	      struct ptsight_error *error)
{
	if (m5op.tick < m5ops->tick)
		return fail(error, EBADMSG,
			    "the time goes back from tick %lu to %lu; give the log of one run",
			    m5ops->tick, m5op.tick);
	m5ops->tick = m5op.tick;
	m5ops->count += may_carry_event(m5op.function);
	TRY(store_waiting(m5ops, has_exec_lines ? MAX_WAITING : 0, error));
	if (!has_exec_lines)
		return store(m5ops, &m5op, error);
	if (m5ops->waiting.count)
		m5op.has_rival = vector_last(&m5ops->waiting)->has_rival = true;
	return vector_push(&m5ops->waiting, m5op) ? 0 : fail_no_memory(error);
}

int m5ops_rewind(struct m5ops *m5ops, struct ptsight_error *error)
{
	TRY(store_waiting(m5ops, 0, error));
	return !m5ops->file || fseek(m5ops->file, 0, SEEK_SET) == 0 ? 0 : fail_temporary(error);
}

int m5ops_read(struct m5ops *m5ops, struct m5op *m5op, struct ptsight_error *error)
{
	if (m5ops->file && fread(m5op, sizeof(*m5op), 1, m5ops->file) == 1)
		return 1;
	return m5ops->file && ferror(m5ops->file) ? fail_temporary(error) : 0;
}

void m5ops_fini(struct m5ops *m5ops)
{
	auto_file(&m5ops->file);
	vector_fini(&m5ops->waiting);
}
