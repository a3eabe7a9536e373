// Choosing processes by their names.
#include "perfdata/selection.h"

bool selection_has_name(const struct selection *selection, const char *name)
{
	vector_each(chosen, &selection->names)
		if (chosen_name_is(chosen, name))
			return true;
	return false;
}

bool selection_note_name(struct selection *selection, uint32_t pid, const char *name)
{
	struct map_entry *entry = map_ensure(&selection->named, pid);
	if (entry)
		entry->number = selection_has_name(selection, name);
	return entry != NULL;
}
