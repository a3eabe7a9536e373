// Records are kept as they came. One is replaced by a later one of the same kind and range.
#include "debug/tracer/journal.h"

#include "base/map.h"
#include "record/sideband.h"

#define MAX_UNMAPPED_FILE_BYTES (64ul << 20)

static size_t payload_size(const struct record *record)
{
	if (record->kind == RECORD_CODE)
		return record->size;
	return record->kind == RECORD_CHANGING ? 0 : strlen(record->text) + 1;
}

bool journal_add(struct journal *journal, const struct record *record)
{
	size_t size = payload_size(record);
	struct record *copy = malloc(sizeof(*copy) + size);
	if (!copy || !vector_push(&journal->records, copy)) {
		free(copy);
		return false;
	}
	*copy = *record;
	copy->text = NULL;
	copy->bytes = NULL;
	copy->size = 0;
	if (record->kind == RECORD_CODE)
		copy->bytes = memcpy(copy + 1, record->bytes, copy->size = size);
	else if (size)
		copy->text = memcpy(copy + 1, record->text, size);
	journal->record_bytes += sizeof(*copy) + size;
	return true;
}

static void file_fini(struct kept_file *file)
{
	free(file->path);
	vector_fini(&file->bytes);
}

bool journal_collect_file(struct journal *journal, const struct record *record)
{
	struct kept_file *file = &journal->next_file;
	if (record->kind == RECORD_IMAGE && record->size) {
		file->bytes.count = record->piece.offset ? file->bytes.count : 0;
		if (!vector_append(&file->bytes, record->bytes, record->size))
			return false;
	}
	if (record->kind != RECORD_MAP || !file->bytes.count)
		return true;

	free(file->path);
	file->path = strdup(record->text);
	file->identity = record->map.identity;
	if (!file->path || !vector_push(&journal->files, *file))
		return false;
	journal->file_bytes += file->bytes.count;
	*file = (struct kept_file){ 0 };
	return true;
}

const struct record *journal_find_map(const struct journal *journal, uint64_t vaddr)
{
	for (size_t i = journal->records.count; i--;) {
		const struct record *record = journal->records.items[i];
		if (record->kind == RECORD_EXEC)
			break;
		if (record->kind == RECORD_MAP && vaddr - record->map.start < record->map.size)
			return record;
	}
	return NULL;
}

static bool maps_file(const struct record *record, const struct kept_file *file)
{
	return record->kind == RECORD_MAP && strcmp(record->text, file->path) == 0 &&
	       identities_equal(&record->map.identity, &file->identity);
}

/** The vdso counts as mapped, since the next program will have it too. */
static bool is_mapped(const struct journal *journal, const struct kept_file *file)
{
	vector_each(record, &journal->records)
		if (maps_file(*record, file))
			return true;
	return strcmp(file->path, VDSO_PATH) == 0;
}

static void drop_unmapped_files(struct journal *journal)
{
	uint64_t unmapped_bytes = 0;
	for (size_t i = journal->files.count; i--;) {
		struct kept_file *file = &journal->files.items[i];
		if (is_mapped(journal, file) ||
		    (unmapped_bytes += file->bytes.count) <= MAX_UNMAPPED_FILE_BYTES)
			continue;
		journal->file_bytes -= file->bytes.count;
		file_fini(file);
		vector_remove(&journal->files, i);
	}
}

static uint64_t range_key(const struct record *record)
{
	return hash_mix(hash_mix(hash_mix(0, record->kind), record->map.start), record->map.size);
}

static bool is_settled(const struct record *record, uint64_t time_ns)
{
	return record->kind != RECORD_EXEC && record->time_ns <= time_ns;
}

bool journal_compact(struct journal *journal, uint64_t time_ns)
{
	// Threads report separately, so the last record of a range need not be its latest.
	AUTO(map) struct map latest = { 0 };
	vector_each(each, &journal->records) {
		if (!is_settled(*each, time_ns))
			continue;
		struct map_entry *entry = map_ensure(&latest, range_key(*each));
		if (!entry)
			return false;
		const struct record *rival = entry->pointer;
		if (!rival || rival->time_ns <= (*each)->time_ns)
			entry->pointer = *each;
	}

	size_t kept = 0;
	vector_each(each, &journal->records) {
		if (!is_settled(*each, time_ns) || map_get(&latest, range_key(*each)) == *each) {
			journal->records.items[kept++] = *each;
			continue;
		}
		journal->record_bytes -= sizeof(**each) + payload_size(*each);
		free(*each);
	}
	journal->records.count = kept;
	drop_unmapped_files(journal);
	return true;
}

int journal_send(const struct journal *journal, const struct sink *sink,
		 struct ptsight_error *error)
{
	AUTO(map) struct map sent = { 0 };
	vector_each(record, &journal->records) {
		vector_each(file, &journal->files) {
			if (!maps_file(*record, file) || map_find(&sent, (uintptr_t)file))
				continue;
			TRY_MEMORY(map_add(&sent, (uintptr_t)file), error);
			TRY(sideband_send_image(sink, file->bytes.items, file->bytes.count, error));
		}
		TRY(sink_take(sink, *record, error));
	}
	return 0;
}

void journal_clear(struct journal *journal)
{
	vector_each(record, &journal->records)
		free(*record);
	vector_fini(&journal->records);
	journal->record_bytes = 0;
}

void journal_fini(struct journal *journal)
{
	journal_clear(journal);
	vector_each(file, &journal->files)
		file_fini(file);
	vector_fini(&journal->files);
	file_fini(&journal->next_file);
}
