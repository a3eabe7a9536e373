// Flattening runs of mappings into layers, and searching those.
#include "flow/mappings.h"

#include "base/cleanup.h"
#include "base/macros.h"

#define GROUP_MAPPINGS 32

struct layer_piece {
	uint64_t start, end;
	size_t mapping; // the index of the latest one here that has a module, if any has
	bool changing;
};

static struct layer_piece piece_of(const struct mappings *mappings, size_t index)
{
	const struct mapping *mapping = &mappings->all.items[index];
	return (struct layer_piece){ mapping->start, mapping->end, index, mapping->changing };
}

static bool has_module(const struct mappings *mappings, const struct layer_piece *piece)
{
	return mappings->all.items[piece->mapping].module != NULL;
}

/** A place in a list of pieces. */
struct piece_cursor {
	const struct layer_piece *piece, *end;
};

/** Returns the piece at @vaddr or NULL, and lowers @until to where that answer changes. */
static const struct layer_piece *advance(struct piece_cursor *cursor, uint64_t vaddr,
					 uint64_t *until)
{
	while (cursor->piece != cursor->end && cursor->piece->end <= vaddr)
		cursor->piece++;
	if (cursor->piece == cursor->end)
		return NULL;
	bool holds = cursor->piece->start <= vaddr;
	*until = MIN(*until, holds ? cursor->piece->end : cursor->piece->start);
	return holds ? cursor->piece : NULL;
}

/** Puts the @count pieces at @older beneath @layer. */
static bool put_beneath(const struct mappings *mappings, struct layer *layer,
			const struct layer_piece *older, size_t count)
{
	AUTO(vector) struct layer newer = *layer;
	*layer = (struct layer){ 0 };
	struct piece_cursor above = { 0 }, below = { 0 };
	if (newer.pieces.count)
		above = (struct piece_cursor){ newer.pieces.items,
					       newer.pieces.items + newer.pieces.count };
	if (count)
		below = (struct piece_cursor){ older, older + count };
	for (uint64_t at = 0, until; at != UINT64_MAX; at = until) {
		until = UINT64_MAX;
		const struct layer_piece *top = advance(&above, at, &until);
		const struct layer_piece *under =
			top && has_module(mappings, top) ? NULL : advance(&below, at, &until);
		if (!top && !under)
			continue;
		struct layer_piece piece = { at, until, under ? under->mapping : top->mapping,
					     (top && top->changing) || (under && under->changing) };
		if (!vector_push(&layer->pieces, piece))
			return false;
	}
	return true;
}

/** The layer of the Nth group also covers as many earlier ones as make the lowest bit of N. */
static bool add_layer(struct mappings *mappings)
{
	size_t number = mappings->layers.count + 1;
	if (!vector_extend(&mappings->layers, number))
		return false;
	struct layer *layer = vector_last(&mappings->layers);
	for (size_t i = number * GROUP_MAPPINGS; i-- > (number - 1) * GROUP_MAPPINGS;) {
		struct layer_piece piece = piece_of(mappings, i);
		if (!put_beneath(mappings, layer, &piece, piece.start < piece.end))
			return false;
	}
	for (size_t back = 1; !(number & back); back *= 2)
		if (!put_beneath(mappings, layer, (layer - back)->pieces.items,
				 (layer - back)->pieces.count))
			return false;
	return true;
}

static void keep_layers(struct mappings *mappings, size_t count)
{
	for (; mappings->layers.count > count; mappings->layers.count--)
		vector_fini(&vector_last(&mappings->layers)->pieces);
}

bool mappings_insert(struct mappings *mappings, size_t at, struct mapping mapping)
{
	keep_layers(mappings, at / GROUP_MAPPINGS);
	if (!vector_insert(&mappings->all, at, mapping))
		return false;
	// The latest group stays loose, as mappings that come late would have it made again.
	while ((mappings->layers.count + 2) * GROUP_MAPPINGS <= mappings->all.count)
		if (!add_layer(mappings))
			return false;
	return true;
}

static bool look_at(const struct mappings *mappings, struct layer_piece piece, uint64_t vaddr,
		    struct mapping *found)
{
	bool holds = vaddr >= piece.start && vaddr < piece.end;
	if (holds || piece.end <= vaddr)
		found->start = MAX(found->start, holds ? piece.start : piece.end);
	if (holds || piece.start > vaddr)
		found->end = MIN(found->end, holds ? piece.end : piece.start);
	found->changing |= holds && piece.changing;
	if (!holds || !has_module(mappings, &piece))
		return false;
	struct mapping whole = mappings->all.items[piece.mapping];
	*found = (struct mapping){ found->start, found->end,	  whole.time_ns, whole.module,
				   whole.bias,	 found->changing, whole.layout };
	return true;
}

bool mappings_find(const struct mappings *mappings, size_t count, uint64_t vaddr,
		   struct mapping *found)
{
	size_t number = MIN(count / GROUP_MAPPINGS, mappings->layers.count);
	for (size_t i = count; i-- > number * GROUP_MAPPINGS;)
		if (look_at(mappings, piece_of(mappings, i), vaddr, found))
			return true;
	for (; number; number &= number - 1) {
		const struct layer *layer = &mappings->layers.items[number - 1];
		size_t after = vector_upper_bound(&layer->pieces, start, vaddr);
		if (after < layer->pieces.count)
			look_at(mappings, layer->pieces.items[after], vaddr, found);
		if (after && look_at(mappings, layer->pieces.items[after - 1], vaddr, found))
			return true;
	}
	return false;
}

void mappings_fini(struct mappings *mappings)
{
	keep_layers(mappings, 0);
	vector_fini(&mappings->layers);
	vector_fini(&mappings->all);
}
