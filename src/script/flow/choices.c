// The values of -F and --itrace, as perf spells them.
#include <ctype.h>

#include "base/text.h"
#include "script/flow/script.h"

#define DEFAULT_PERIOD_NS 100000
#define DEFAULT_CALL_CHAIN 16
#define DEFAULT_LAST_BRANCHES 64

// In the order of enum field.
static const char *const field_names[] = {
	"comm",	      "pid",	 "tid",	 "cpu",	   "time", "period",  "event", "flags",
	"callindent", "ip",	 "sym",	 "symoff", "dso",  "addr",    "synth", "brstack",
	"brstacksym", "insnlen", "insn", "disasm", "ipc",  "srcline",
};

static int fail_field(const char *name, size_t length, struct ptsight_error *error)
{
	char valid[256] = "";
	for (size_t i = 0, used = 0; i < ARRAY_SIZE(field_names); i++)
		used += (size_t)snprintf(valid + used, sizeof(valid) - used, "%s%s", i ? ", " : "",
					 field_names[i]);
	return fail(error, EINVAL, "there is no field '%.*s'; the fields are %s", (int)length, name,
		    valid);
}

int parse_fields(struct field_choice *choice, const char *text, struct ptsight_error *error)
{
	do {
		text += strspn(text, " ");
		unsigned *set = *text == '+'   ? &choice->added
				: *text == '-' ? &choice->removed
					       : &choice->only;
		text += set != &choice->only;
		size_t length = strcspn(text, ", "), field = 0;
		while (field < ARRAY_SIZE(field_names) &&
		       (strlen(field_names[field]) != length ||
			strncmp(text, field_names[field], length) != 0))
			field++;
		if (field == ARRAY_SIZE(field_names))
			return fail_field(text, length, error);
		choice->removed &= ~(1u << field);
		*set |= 1u << field;
		text += length + strspn(text + length, ", ");
	} while (*text);
	return 0;
}

int check_fields(const struct field_choice *choice, unsigned fields, struct ptsight_error *error)
{
	unsigned named = (choice->only | choice->added) & fields;
	unsigned addresses =
		FIELD_IP | FIELD_TARGET | FIELD_CALLINDENT | FIELD_BRSTACK | FIELD_BRSTACKSYM;
	if (named & (FIELD_SYM | FIELD_DSO) && !(fields & addresses))
		return fail(error, EINVAL, "sym and dso describe an address, so add ip or addr");
	if (named & FIELD_SYMOFF && !(fields & FIELD_SYM))
		return fail(error, EINVAL, "symoff needs sym");
	return 0;
}

static void parse_period(struct itrace *itrace, const char **text)
{
	static const struct {
		const char *name;
		uint64_t ns;
	} units[] = { { "ms", NS_PER_MS }, { "us", 1000 }, { "ns", 1 }, { "t", 1 } };
	itrace->instructions = itrace->period_is_ns = true;
	itrace->period = DEFAULT_PERIOD_NS;
	if (!isdigit((unsigned char)**text))
		return;
	uint64_t count = strtoull(*text, (char **)text, 10);
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (starts_with(*text, units[i].name)) {
			*text += strlen(units[i].name);
			itrace->period = count ? count * units[i].ns : 1;
			itrace->period_is_ns = count > 0;
			return;
		}
	}
	*text += **text == 'i';
	itrace->period = MAX(count, 1);
	itrace->period_is_ns = false;
}

static int parse_depth(const char **text, unsigned usual, unsigned most, unsigned *depth,
		       struct ptsight_error *error)
{
	char letter = (*text)[-1];
	uint64_t count =
		isdigit((unsigned char)**text) ? strtoull(*text, (char **)text, 10) : usual;
	*depth = (unsigned)count;
	return count && count <= most
		       ? 0
		       : fail(error, EINVAL, "%c takes a number from 1 to %u", letter, most);
}

int parse_itrace(struct itrace *itrace, const char *text, struct ptsight_error *error)
{
	const char letters[] = "bcrxwpe";
	bool *const flags[] = { &itrace->branches,     &itrace->calls,	  &itrace->returns,
				&itrace->transactions, &itrace->ptwrites, &itrace->power,
				&itrace->errors };
	*itrace = (struct itrace){ 0 };
	for (text = text && *text ? text : "ibxwpe"; *text;) {
		char letter = *text++;
		if (letter == 'i')
			parse_period(itrace, &text);
		else if (letter == 'g')
			TRY(parse_depth(&text, DEFAULT_CALL_CHAIN, MAX_CALL_CHAIN,
					&itrace->call_chain, error));
		else if (letter == 'l')
			TRY(parse_depth(&text, DEFAULT_LAST_BRANCHES, MAX_LAST_BRANCHES,
					&itrace->last_branches, error));
		else if (strchr(letters, letter))
			*flags[strchr(letters, letter) - letters] = true;
		else if (letter != ',' && letter != ' ')
			return fail(
				error, EINVAL,
				"there is no letter '%c'; the letters are i[N[i|ms|us|ns]] "
				"(instructions), b (branches), c (calls), r (returns), x "
				"(transactions), w (ptwrite), p (power), e (errors), g[N] (call "
				"chain) and l[N] (last branches)",
				letter);
	}
	return 0;
}
