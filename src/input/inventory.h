// One pass over an input without decoding its flow, for dump and info: counts its records and
// packets, and shows each of them to whoever asks.
#pragma once

#include "input/input_options.h"

struct packet_stream {
	uint32_t number, tid, cpu;
	uint64_t offset, bytes; // of the next byte, and of all
	struct packet_context context;
	bool synchronised;
	uint64_t last_ip;
	uint8_t unparsed[2 * MAX_PACKET_BYTES];
	size_t unparsed_count;
};

struct inventory {
	// Optional, and set by the command.
	void (*on_record)(struct inventory *inventory, const struct raw_record *raw,
			  const struct record *record);
	void (*on_packet)(struct inventory *inventory, const struct packet_stream *stream,
			  const struct packet *packet, const uint8_t *bytes);
	void *context;
	FILE *out; // where those print; the pass ends once that has failed

	struct input_options input;
	bool json;
	struct modules modules;
	struct source source;

	uint64_t records[MAX_RECORD_TYPE + 1]; // the first counts damaged places
	uint64_t packets[PACKET_TYPES];
	uint64_t unsynchronised_bytes; // outside any packet, before a PSB
	struct map streams;
};

#define INVENTORY_DEFAULTS ((struct inventory){ .source = SOURCE_CLOSED })

/**
 * Reads all of the input. For on_record(), `raw` is NULL unless the input is perf.data, and
 * `record` is NULL if the raw one means nothing to ptsight.
 */
int inventory_run(struct inventory *inventory, struct ptsight_error *error);

/** Returns the name of a type of record, known or not. */
const char *inventory_type_name(uint32_t type, char buffer[16]);

void auto_inventory(struct inventory *inventory);
