// The plain packet parser.
#include "packet/packet.h"

#include <string.h>

#include "base/macros.h"
#include "packet/errata.h"

#define HAS_IP 0x80
#define TRIG_HAS_COUNT 0x40
#define BBP_SHORT_ITEMS 0x80
#define TMA_RESERVED_BITS 0xfe00ff0000

static const uint8_t psb[PSB_BYTES] = { 2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82,
					2, 0x82, 2, 0x82, 2, 0x82, 2, 0x82 };

static const struct {
	uint8_t type, size;
} extended[256] = {
	[EXTENDED_CBR] = { PACKET_CBR, 4 },
	[0x12] = { PACKET_PTW, 6 },
	[0x13] = { PACKET_CFE, 4 },
	[0x22] = { PACKET_PWRE, 4 },
	[EXTENDED_PSBEND] = { PACKET_PSBEND, 2 },
	[0x32] = { PACKET_PTW, 10 },
	[0x33] = { PACKET_BEP, 2 },
	[0x43] = { PACKET_PIP, 8 },
	[0x53] = { PACKET_EVD, 11 },
	[0x62] = { PACKET_EXSTOP, 2 },
	[0x63] = { PACKET_BBP, 3 },
	[0x73] = { PACKET_TMA, 7 },
	[EXTENDED_PSB] = { PACKET_PSB, PSB_BYTES },
	[0x83] = { PACKET_STOP, 2 },
	[0x92] = { PACKET_PTW, 6 },
	[0xa2] = { PACKET_PWRX, 7 },
	[EXTENDED_TNT] = { PACKET_TNT, 8 },
	[0xb2] = { PACKET_PTW, 10 },
	[0xb3] = { PACKET_BEP, 2 },
	[0xc2] = { PACKET_MWAIT, 10 },
	[EXTENDED_MNT] = { PACKET_MNT, 11 },
	[0xc8] = { PACKET_VMCS, 7 },
	[0xe2] = { PACKET_EXSTOP, 2 },
	[EXTENDED_OVF] = { PACKET_OVF, 2 },
};

/** Completes a packet of @size bytes whose payload starts at @header_size. */
static void set(struct packet *packet, enum packet_type type, unsigned size, const uint8_t *bytes,
		unsigned header_size)
{
	packet->type = type;
	packet->size = (uint8_t)size;
	memcpy(&packet->payload, bytes + header_size, MIN(size - header_size, 8));
}

static void parse_extended(unsigned errata, const uint8_t *bytes, struct packet *packet)
{
	enum packet_type type = extended[bytes[1]].type;
	unsigned size = MAX(extended[bytes[1]].size, 2);
	set(packet, type, size, bytes, type == PACKET_MNT || type == PACKET_EVD ? 3 : 2);
	if ((type == PACKET_PSB && memcmp(bytes, psb, PSB_BYTES) != 0) ||
	    (type == PACKET_MNT && bytes[2] != MNT_THIRD_BYTE) ||
	    (type == PACKET_TNT && !packet->payload))
		packet->type = PACKET_INVALID;
	if (type == PACKET_PTW || type == PACKET_EXSTOP || type == PACKET_BEP)
		packet->binds_fup = bytes[1] & HAS_IP;
	if (type == PACKET_CFE)
		packet->binds_fup = bytes[2] & HAS_IP;
	if (type == PACKET_TMA && packet->payload & TMA_RESERVED_BITS)
		*packet = (struct packet){ errata & ERRATUM_SKZ84 ? PACKET_PAD : PACKET_INVALID,
					   (uint8_t)(size + 1) };
}

static void parse_cyc(const uint8_t *bytes, struct packet *packet)
{
	unsigned size = 1;
	packet->payload = bytes[0] >> 3;
	for (bool more = bytes[0] & 4; more; more = bytes[size++] & 1) {
		if (size == 10) {
			packet->size = (uint8_t)size;
			return;
		}
		packet->payload |= (uint64_t)(bytes[size] >> 1) << (7 * size - 2);
	}
	packet->type = PACKET_CYC;
	packet->size = (uint8_t)size;
}

static void parse_mode(const uint8_t *bytes, struct packet *packet)
{
	unsigned leaf = bytes[1] >> 5;
	set(packet,
	    leaf == 0	? PACKET_MODE_EXEC
	    : leaf == 1 ? PACKET_MODE_TSX
			: PACKET_INVALID,
	    2, bytes, 1);
	packet->binds_fup = leaf == 0 || !(bytes[1] & MODE_TSX_ABORT);
}

static void parse_ip(const uint8_t *bytes, struct packet *packet)
{
	static const uint8_t types[32] = { [HEADER_TIP] = PACKET_TIP,
					   [HEADER_TIP_PGE] = PACKET_TIP_PGE,
					   [HEADER_TIP_PGD] = PACKET_TIP_PGD,
					   [HEADER_FUP] = PACKET_FUP };
	packet->ip_form = bytes[0] >> 5;
	int size = ip_size(packet->ip_form);
	if (size >= 0 && types[bytes[0] & 31])
		set(packet, types[bytes[0] & 31], 1 + (unsigned)size, bytes, 1);
}

static void parse_padded(const struct packet_context *context, const uint8_t *bytes,
			 struct packet *packet)
{
	*packet = (struct packet){ .type = PACKET_INVALID, .size = 1 };
	switch (bytes[0]) {
	case HEADER_PAD:
		packet->type = PACKET_PAD;
		break;
	case HEADER_EXTENDED:
		parse_extended(context->errata, bytes, packet);
		break;
	case HEADER_TSC:
		set(packet, PACKET_TSC, 8, bytes, 1);
		break;
	case HEADER_MTC:
		set(packet, PACKET_MTC, 2, bytes, 1);
		break;
	case HEADER_MODE:
		parse_mode(bytes, packet);
		break;
	case HEADER_TRIG:
		set(packet, PACKET_TRIG, bytes[1] & TRIG_HAS_COUNT ? 5 : 3, bytes, 1);
		packet->binds_fup = bytes[1] & HAS_IP;
		break;
	default:
		if (context->item_bytes && (bytes[0] & 7) == 4)
			set(packet, PACKET_BIP, 1u + context->item_bytes, bytes, 1);
		else if (!(bytes[0] & 1))
			*packet = (struct packet){ PACKET_TNT, 1, .payload = bytes[0] >> 1 };
		else if (bytes[0] & 2)
			parse_cyc(bytes, packet);
		else
			parse_ip(bytes, packet);
	}
}

/** A block of items ends with its BEP, or with any packet that cannot stand within one. */
static bool may_stand_in_block(enum packet_type type)
{
	const unsigned types = 1u << PACKET_PAD | 1u << PACKET_FUP | 1u << PACKET_TSC |
			       1u << PACKET_TMA | 1u << PACKET_MTC | 1u << PACKET_CYC |
			       1u << PACKET_CBR | 1u << PACKET_MNT | 1u << PACKET_EXSTOP |
			       1u << PACKET_MWAIT | 1u << PACKET_PWRE | 1u << PACKET_PWRX |
			       1u << PACKET_BIP;
	return types >> type & 1;
}

bool packet_parse_in(struct packet_context *context, const uint8_t *bytes, size_t size,
		     struct packet *packet)
{
	uint8_t padded[MAX_PACKET_BYTES] = { 0 };
	if (size < MAX_PACKET_BYTES)
		bytes = memcpy(padded, bytes, size);
	parse_padded(context, bytes, packet);

	// Two CYCs never follow each other, so these bytes are an OVF that cut the first one short.
	bool may_be_cut = packet->type == PACKET_CYC && packet->size > 1 &&
			  bytes[1] == HEADER_EXTENDED && context->errata & ERRATUM_SKD007;
	if (may_be_cut && bytes[2] == EXTENDED_OVF)
		*packet = (struct packet){ PACKET_PAD, 1 };
	if ((size_t)packet->size + may_be_cut > size)
		return false;

	if (packet->type == PACKET_BBP)
		context->item_bytes = packet->payload & BBP_SHORT_ITEMS ? 4 : 8;
	else if (!may_stand_in_block(packet->type))
		context->item_bytes = 0;
	return true;
}

const char *packet_name(enum packet_type type)
{
	static const char *const names[PACKET_TYPES] = {
		"invalid",  "pad",  "tnt",    "tip",  "tip.pge", "tip.pgd", "fup",    "mode.exec",
		"mode.tsx", "psb",  "psbend", "ovf",  "tsc",	 "tma",	    "mtc",    "cyc",
		"cbr",	    "pip",  "vmcs",   "stop", "mnt",	 "ptw",	    "exstop", "mwait",
		"pwre",	    "pwrx", "cfe",    "evd",  "trig",	 "bbp",	    "bip",    "bep",
	};
	return names[type];
}

const uint8_t *packet_find_psb(const uint8_t *bytes, size_t size)
{
	const uint8_t *end = bytes + size;
	const uint8_t *found = memmem(bytes, size, psb, PSB_BYTES);

	// The end of an earlier packet may look like the start of a PSB.
	while (found && end - found >= PSB_BYTES + 2 && memcmp(found + PSB_BYTES, psb, 2) == 0)
		found += 2;
	return found;
}
