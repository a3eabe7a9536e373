// Parsing and testing conditions, whose operators are those of ftrace's filters.
#include "event/condition.h"

#include "base/text.h"

#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define OPERATOR_LETTERS "=!<>~&"

static const char *const operators[] = {
	"==", "!=", "<=", ">=", "<", ">", "~", "&"
}; // by relation

static void take_value(struct condition *condition, char *text)
{
	size_t length = strlen(text);
	if (length >= 2 && strchr("\"'", *text) && text[length - 1] == *text) {
		text[length - 1] = '\0';
		condition->text = text + 1;
		return;
	}
	char *end;
	long double number = strtold(text, &end);
	condition->text = text;
	condition->number = number;
	condition->is_number = length && !*end && !isnan(number);
	condition->is_integer = condition->is_number && number >= 0 && number <= UINT64_MAX &&
				number == (uint64_t)number;
}

int condition_parse(struct condition *condition, const char *text, struct arena *arena,
		    struct ptsight_error *error)
{
	char *field = arena_copy(arena, text, strlen(text));
	TRY_MEMORY(field, error);
	char *sign = field + strcspn(field, OPERATOR_LETTERS);
	size_t length = *sign == '='; // which alone is as good as two
	*condition = (struct condition){ .relation = RELATION_EQUAL };
	for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
		if (starts_with(sign, operators[i])) {
			condition->relation = (enum relation)i;
			length = strlen(operators[i]);
			break;
		}
	}
	*sign = '\0';
	condition->field = trim_spaces(field);
	char *value = trim_spaces(sign + length);
	if (!length || !*condition->field || !*value)
		return fail(error, EINVAL,
			    "'%s' is not a field, one of == != < <= > >= ~ &, and a value", text);
	take_value(condition, value);
	if (condition->text == value && (strstr(value, "&&") || strstr(value, "||")))
		return fail(
			error, EINVAL,
			"'%s' has several conditions; repeat the option for each that must hold",
			text);
	return 0;
}

int condition_check(const struct condition *condition, const struct event_field *field,
		    struct ptsight_error *error)
{
	enum relation relation = condition->relation;
	if (field->varies && relation != RELATION_SHARES_BITS)
		return 0;
	if (field->item == ITEM_CHARACTER)
		return relation != RELATION_SHARES_BITS
			       ? 0
			       : fail(error, EINVAL, "%s is text, which has no bits for &; use ~",
				      field->name);
	if (relation == RELATION_MATCHES)
		return fail(error, EINVAL, "%s is a number, and ~ is for text; use == or < and >",
			    field->name);
	if (!condition->is_number)
		return fail(error, EINVAL, "%s is a number, and '%s' is not", field->name,
			    condition->text);
	if (relation == RELATION_SHARES_BITS &&
	    (field->item == ITEM_FLOAT || !condition->is_integer))
		return fail(error, EINVAL, "%s & %s: & takes whole numbers, such as 0x40",
			    field->name, condition->text);
	return 0;
}

static bool relates(enum relation relation, long double a, long double b)
{
	switch (relation) {
	case RELATION_EQUAL:
		return a == b;
	case RELATION_UNEQUAL:
		return a != b;
	case RELATION_AT_MOST:
		return a <= b;
	case RELATION_AT_LEAST:
		return a >= b;
	case RELATION_LESS:
		return a < b;
	default:
		return a > b;
	}
}

static bool item_passes(const struct condition *condition, const struct event_field *field,
			const struct field_value *value, size_t i)
{
	long double wanted = condition->number;
	if (field->item == ITEM_FLOAT) // 0.1 means the field's own nearest number
		return relates(condition->relation, field_float(field, value, i),
			       field->item_bytes == sizeof(float) ? (float)wanted : (double)wanted);
	uint64_t bits = field_integer(field, value, i);
	if (condition->relation == RELATION_SHARES_BITS)
		return bits & (uint64_t)wanted;
	return relates(condition->relation,
		       field->item == ITEM_SIGNED ? (long double)(int64_t)bits : (long double)bits,
		       wanted);
}

bool condition_holds(const struct condition *condition, const struct event_field *declared,
		     const struct field_value *value)
{
	struct event_field actual = field_as_in(declared, value);
	const struct event_field *field = &actual;
	// What cannot be compared with the value is only unequal to it.
	bool is_null = field->item == ITEM_NULL;
	if (is_null && strcmp(condition->text, "null") == 0)
		return condition->relation == RELATION_EQUAL;
	if (is_null || (field->item != ITEM_CHARACTER &&
			(!condition->is_number || condition->relation == RELATION_MATCHES)))
		return condition->relation == RELATION_UNEQUAL;
	if (field->item == ITEM_CHARACTER && condition->relation == RELATION_SHARES_BITS)
		return false;
	if (field->item == ITEM_CHARACTER) {
		char buffer[FIELD_TEXT_BYTES];
		const char *text = field_text(value, buffer);
		if (condition->relation == RELATION_MATCHES)
			return fnmatch(condition->text, text, 0) == 0;
		int order = strcmp(text, condition->text);
		return relates(condition->relation, order, 0);
	}
	for (size_t i = 0; i < value->count; i++)
		if (item_passes(condition, field, value, i))
			return true;
	return false;
}
