// Registers. The general ones are the runtime's copies. It never touches vector state or FS, so the
// kernel has the program's own.
#include <cpuid.h>
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "debug/stub/parts.h"

// Places in the XSAVE area. Intel SDM volume 1, sections 10.5.1 and 13.4.
#define X87_TAGS 4
#define X87_STACK 32
#define XMM_REGISTERS 160
#define LEGACY_BYTES 512
#define COMPONENTS_IN_USE LEGACY_BYTES
#define X87_AND_SSE 3
#define MAX_XSAVE_BYTES 16384
#define MAX_REGISTER_BYTES 32
#define XSAVE_LEAF 0xd

/** Of the XSAVE area. Where the later ones lie differs between CPUs. */
enum component {
	LEGACY,
	YMM_HALVES = 2,
	MASKS = 5,
	ZMM_HALVES,
	HIGH_ZMM,
};

enum home {
	IN_HALT,
	IN_THREAD, // struct user_regs_struct
	IN_XSAVE,
	IN_TAGS, // XSAVE keeps one bit of each tag
	NOWHERE, // orig_rax: a call to be restarted shows as not yet made
};

/** Registers that are alike, and lie at even steps. */
struct row {
	const char *feature; // that starts here, or NULL
	const char *names;
	const char *type;
	uint16_t bytes, kept_bytes; // as the debugger has one, and as its home does
	enum home home;
	uint16_t offset, step;
	enum component component; // from which `offset` counts
};

#define REGISTER(number) (offsetof(struct halt, regs) + 8 * (number))
#define THREAD(field) IN_THREAD, offsetof(struct user_regs_struct, field)

#define FOUR_NAMES(stem, end, a, b, c, d) \
	stem #a end " " stem #b end " " stem #c end " " stem #d end
#define LOW_NAMES(stem, end)                                  \
	FOUR_NAMES(stem, end, 0, 1, 2, 3)                     \
	" " FOUR_NAMES(stem, end, 4, 5, 6, 7) " " FOUR_NAMES( \
		stem, end, 8, 9, 10, 11) " " FOUR_NAMES(stem, end, 12, 13, 14, 15)
#define HIGH_NAMES(stem, end)                                     \
	FOUR_NAMES(stem, end, 16, 17, 18, 19)                     \
	" " FOUR_NAMES(stem, end, 20, 21, 22, 23) " " FOUR_NAMES( \
		stem, end, 24, 25, 26, 27) " " FOUR_NAMES(stem, end, 28, 29, 30, 31)

static const struct row rows[] = {
	{ "core", "rax", "int64", 8, 8, IN_HALT, REGISTER(RAX) },
	{ NULL, "rbx", "int64", 8, 8, IN_HALT, REGISTER(RBX) },
	{ NULL, "rcx rdx", "int64", 8, 8, IN_HALT, REGISTER(RCX), 8 },
	{ NULL, "rsi rdi", "int64", 8, 8, IN_HALT, REGISTER(RSI), 8 },
	{ NULL, "rbp", "data_ptr", 8, 8, IN_HALT, REGISTER(RBP) },
	{ NULL, "rsp", "data_ptr", 8, 8, IN_HALT, REGISTER(RSP) },
	{ NULL, "r8 r9 r10 r11 r12 r13 r14 r15", "int64", 8, 8, IN_HALT, REGISTER(8), 8 },
	{ NULL, "rip", "code_ptr", 8, 8, IN_HALT, offsetof(struct halt, pc) },
	{ NULL, "eflags", "flags", 4, 4, IN_HALT, offsetof(struct halt, flags) },
	{ NULL, "cs", "int32", 4, 2, THREAD(cs) },
	{ NULL, "ss", "int32", 4, 2, THREAD(ss) },
	{ NULL, "ds es fs gs", "int32", 4, 2, THREAD(ds), 8 },
	{ NULL, "st0 st1 st2 st3 st4 st5 st6 st7", "i387_ext", 10, 10, IN_XSAVE, X87_STACK, 16 },
	{ NULL, "fctrl fstat", "int32", 4, 2, IN_XSAVE, 0, 2 },
	{ NULL, "ftag", "int32", 4, 2, IN_TAGS },
	{ NULL, "fiseg", "int32", 4, 4, IN_XSAVE, 12 },
	{ NULL, "fioff", "int32", 4, 4, IN_XSAVE, 8 },
	{ NULL, "foseg", "int32", 4, 4, IN_XSAVE, 20 },
	{ NULL, "fooff", "int32", 4, 4, IN_XSAVE, 16 },
	{ NULL, "fop", "int32", 4, 2, IN_XSAVE, 6 },
	{ "sse", LOW_NAMES("xmm", ""), "vec128", 16, 16, IN_XSAVE, XMM_REGISTERS, 16 },
	{ NULL, "mxcsr", "int32", 4, 4, IN_XSAVE, 24 },
	{ "linux", "orig_rax", "int64", 8, 8, NOWHERE },
	{ "segments", "fs_base", "int64", 8, 8, THREAD(fs_base) },
	{ NULL, "gs_base", "int64", 8, 8, IN_HALT, offsetof(struct halt, gs_base) },
	{ "avx", LOW_NAMES("ymm", "h"), "uint128", 16, 16, IN_XSAVE, 0, 16, YMM_HALVES },
	{ "avx512", HIGH_NAMES("xmm", ""), "vec128", 16, 16, IN_XSAVE, 0, 64, HIGH_ZMM },
	{ NULL, HIGH_NAMES("ymm", "h"), "uint128", 16, 16, IN_XSAVE, 16, 64, HIGH_ZMM },
	{ NULL, "k0 k1 k2 k3 k4 k5 k6 k7", "uint64", 8, 8, IN_XSAVE, 0, 8, MASKS },
	{ NULL, LOW_NAMES("zmm", "h"), "vec256", 32, 32, IN_XSAVE, 0, 32, ZMM_HALVES },
	{ NULL, HIGH_NAMES("zmm", "h"), "vec256", 32, 32, IN_XSAVE, 32, 64, HIGH_ZMM },
};

static bool cpu_has(enum component component)
{
	return component == LEGACY || (component == YMM_HALVES ? __builtin_cpu_supports("avx")
							       : __builtin_cpu_supports("avx512f"));
}

static unsigned start_of(enum component component)
{
	unsigned size, start = 0, unused;
	if (component != LEGACY)
		__cpuid_count(XSAVE_LEAF, component, size, start, unused, unused);
	return start;
}

/** Steps through the registers, in the order of their numbers. All zeros is before the first. */
struct place {
	const struct row *row;
	const char *name;
	int name_length;
	unsigned number, offset;
};

static bool next_place(struct place *place)
{
	place->number += place->row != NULL;
	if (place->row && place->name[place->name_length]) {
		place->name += place->name_length + 1;
		place->offset += place->row->step;
	} else if ((place->row = place->row ? place->row + 1 : rows) < rows + ARRAY_SIZE(rows) &&
		   cpu_has(place->row->component)) {
		place->name = place->row->names;
		place->offset = start_of(place->row->component) + place->row->offset;
	} else {
		return false;
	}
	place->name_length = (int)strcspn(place->name, " ");
	return true;
}

static void put_flags_type(struct reply *reply)
{
	static const char names[][3] = { "CF", "",   "PF", "",	 "AF", "",
					 "ZF", "SF", "TF", "IF", "DF", "OF" };
	reply_text(reply, "<flags id=\"flags\" size=\"4\">");
	for (unsigned bit = 0; bit < ARRAY_SIZE(names); bit++)
		reply_format(reply, "<field name=\"%s\" start=\"%u\" end=\"%u\"/>", names[bit], bit,
			     bit);
	reply_text(reply, "</flags>");
}

static void put_vector_type(struct reply *reply)
{
	static const struct {
		const char *name, *element;
		unsigned count;
	} views[] = { { "v4_float", "ieee_single", 4 }, { "v2_double", "ieee_double", 2 },
		      { "v16_int8", "int8", 16 },	{ "v8_int16", "int16", 8 },
		      { "v4_int32", "int32", 4 },	{ "v2_int64", "int64", 2 } };
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		reply_format(reply, "<vector id=\"%s\" type=\"%s\" count=\"%u\"/>", views[i].name,
			     views[i].element, views[i].count);
	reply_text(reply, "<union id=\"vec128\">");
	for (size_t i = 0; i < ARRAY_SIZE(views); i++)
		reply_format(reply, "<field name=\"%s\" type=\"%s\"/>", views[i].name,
			     views[i].name);
	reply_text(reply, "<field name=\"uint128\" type=\"uint128\"/></union>"
			  "<vector id=\"vec256\" type=\"uint128\" count=\"2\"/>");
}

bool describe_registers(struct stub *stub, const char *annex, struct reply *reply)
{
	(void)stub;
	reply_text(reply, "<?xml version=\"1.0\"?><target version=\"1.0\">"
			  "<architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>");
	for (struct place place = { 0 }; next_place(&place);) {
		const struct row *row = place.row;
		bool is_first = place.name == row->names;
		if (is_first && row->feature)
			reply_format(reply, "%s<feature name=\"org.gnu.gdb.i386.%s\">",
				     place.number ? "</feature>" : "", row->feature);
		if (!place.number)
			put_flags_type(reply);
		if (is_first && !strcmp(row->type, "vec128"))
			put_vector_type(reply);
		const char *group = row->home == IN_HALT || row->home == IN_THREAD ? "general"
				    : row->home == NOWHERE			   ? "system"
				    : place.offset >= XMM_REGISTERS || !strcmp(row->names, "mxcsr")
					    ? "vector"
					    : "float";
		reply_format(reply,
			     "<reg name=\"%.*s\" bitsize=\"%u\" type=\"%s\" regnum=\"%u\" "
			     "group=\"%s\"%s/>",
			     place.name_length, place.name, 8 * row->bytes, row->type, place.number,
			     group,
			     !strcmp(row->names, "fs_base") ? " generic=\"tp\""
			     : strstr(row->type, "_ptr")    ? " format=\"hex\""
							    : "");
	}
	reply_text(reply, "</feature></target>");
	return strcmp(annex, "target.xml") == 0;
}

/** All the state of one thread. */
struct machine {
	const struct halted_thread *thread;
	struct user_regs_struct regs;
	uint8_t xsave[MAX_XSAVE_BYTES];
	struct iovec extent;
	uintptr_t kind; // of `xsave`
	bool has_new_regs, has_new_xsave;
};

static bool load(const struct stub *stub, struct machine *machine)
{
	*machine =
		(struct machine){ find_thread(stub, stub->run.current_tid), .kind = NT_X86_XSTATE };
	machine->extent = (struct iovec){ machine->xsave, sizeof(machine->xsave) };
	pid_t tid = stub->run.current_tid;
	return machine->thread && ptrace(PTRACE_GETREGS, tid, 0, &machine->regs) == 0 &&
	       (ptrace(PTRACE_GETREGSET, tid, machine->kind, &machine->extent) == 0 ||
		ptrace(PTRACE_GETREGSET, tid, machine->kind = NT_PRFPREG, &machine->extent) == 0);
}

static bool store(struct machine *machine)
{
	pid_t tid = machine->thread->tid;
	return (!machine->has_new_regs || ptrace(PTRACE_SETREGS, tid, 0, &machine->regs) == 0) &&
	       (!machine->has_new_xsave ||
		ptrace(PTRACE_SETREGSET, tid, machine->kind, &machine->extent) == 0);
}

static uint8_t *home_of(struct machine *machine, const struct place *place)
{
	enum home home = place->row->home;
	return (home == IN_HALT	    ? (uint8_t *)machine->thread->halt
		: home == IN_THREAD ? (uint8_t *)&machine->regs
				    : machine->xsave) +
	       place->offset;
}

static void get(struct machine *machine, const struct place *place,
		uint8_t value[MAX_REGISTER_BYTES])
{
	const unsigned empty = 3;
	memset(value, place->row->home == NOWHERE ? 0xff : 0, MAX_REGISTER_BYTES);
	if (place->row->home < IN_TAGS)
		memcpy(value, home_of(machine, place), place->row->kept_bytes);
	for (unsigned i = 0; place->row->home == IN_TAGS && i < 8; i++)
		value[i / 4] |= machine->xsave[X87_TAGS] >> i & 1 ? 0 : empty << i % 4 * 2;
}

/** The runtime runs under the thread's selectors, so those stay. */
static void set(struct machine *machine, const struct place *place, const uint8_t *value)
{
	const struct row *row = place->row;
	uint8_t old[MAX_REGISTER_BYTES];
	get(machine, place, old);
	if (row->home == NOWHERE || (row->home == IN_THREAD && row->bytes < 8) ||
	    memcmp(old, value, row->kept_bytes) == 0)
		return;
	machine->has_new_regs |= row->home == IN_THREAD;
	machine->has_new_xsave |= row->home >= IN_XSAVE;
	machine->xsave[COMPONENTS_IN_USE] |= X87_AND_SSE | 1 << row->component;
	if (row->home != IN_TAGS) {
		memcpy(home_of(machine, place), value, row->kept_bytes);
		return;
	}
	machine->xsave[X87_TAGS] = 0;
	for (unsigned i = 0; i < 8; i++)
		machine->xsave[X87_TAGS] |= (~load_u16(value) >> 2 * i & 3) != 0 ? 1u << i : 0;
}

/** "p" and "P" name one register, and "g" and "G" mean all. */
bool read_registers(struct stub *stub, struct request *request, struct reply *reply)
{
	struct machine machine;
	uint8_t value[MAX_REGISTER_BYTES];
	uint64_t number = UINT64_MAX;
	if ((request->letter == 'p' && !request_number(request, &number)) || !load(stub, &machine))
		return false;
	for (struct place place = { 0 }; next_place(&place);) {
		get(&machine, &place, value);
		if (number == UINT64_MAX || number == place.number)
			reply_hex(reply, value, place.row->bytes);
	}
	return reply->bytes.count > 0;
}

bool write_registers(struct stub *stub, struct request *request, struct reply *reply)
{
	uint64_t number = UINT64_MAX;
	if (request->letter == 'P' &&
	    !(request_number(request, &number) && request_skip(request, "=")))
		return false;
	struct machine machine;
	size_t size, used = 0;
	const uint8_t *bytes = (const uint8_t *)request_hex(request, &size);
	if (!load(stub, &machine))
		return false;
	for (struct place place = { 0 }; next_place(&place);) {
		if ((number != UINT64_MAX && number != place.number) ||
		    used + place.row->bytes > size)
			continue;
		set(&machine, &place, bytes + used);
		used += place.row->bytes;
	}
	reply_text(reply, "OK");
	return used && store(&machine);
}

void put_frame_registers(const struct halted_thread *thread, struct reply *reply)
{
	for (struct place place = { 0 }; next_place(&place);) {
		if (!strstr(place.row->type, "_ptr"))
			continue;
		reply_format(reply, "%02x:", place.number);
		reply_hex(reply, (const uint8_t *)thread->halt + place.offset, place.row->bytes);
		reply_text(reply, ";");
	}
}
