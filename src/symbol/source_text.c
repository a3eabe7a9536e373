// Finding a source file, and numbering its lines.
#include "symbol/source_text.h"

const struct source_text *source_texts_get(struct source_texts *texts,
					   const struct modules *modules,
					   const struct source_place *place)
{
	AUTO(free) char *path = source_whole_path(place);
	struct source_text *text =
		path ? map_ensure_object(&texts->by_path, hash_text(0, path, strlen(path)),
					 sizeof(*text))
		     : NULL;
	if (!text || text->is_read || text->problem.code ||
	    source_file_read(modules, place, &text->file, &text->problem) < 0)
		return text;
	text->is_read = true;
	for (char *line; (line = text_file_indented_line(&text->file));) {
		while (text->lines.count <= text->file.line_number)
			if (!vector_push(&text->lines, NULL))
				return NULL;
		*vector_last(&text->lines) = line;
	}
	return text;
}

void source_texts_fini(struct source_texts *texts)
{
	map_each(entry, &texts->by_path) {
		struct source_text *text = entry->pointer;
		text_file_fini(&text->file);
		vector_fini(&text->lines);
	}
	map_fini_objects(&texts->by_path);
}
