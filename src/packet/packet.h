// The plain parser of Intel PT packets. Intel SDM volume 3, "Intel Processor Trace", section 4.2.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PSB_BYTES 16
#define MAX_PACKET_BYTES 16

enum packet_header {
	HEADER_PAD = 0x00,
	HEADER_EXTENDED = 0x02,
	HEADER_TSC = 0x19,
	HEADER_MTC = 0x59,
	HEADER_MODE = 0x99,
	HEADER_TRIG = 0xd9,
	// The low five bits of a packet with an IP; the high three are an enum ip_form.
	HEADER_TIP_PGD = 0x01,
	HEADER_TIP = 0x0d,
	HEADER_TIP_PGE = 0x11,
	HEADER_FUP = 0x1d,
	// The byte after HEADER_EXTENDED.
	EXTENDED_CBR = 0x03,
	EXTENDED_PSBEND = 0x23,
	EXTENDED_PSB = 0x82,
	EXTENDED_TNT = 0xa3,
	EXTENDED_MNT = 0xc3,
	EXTENDED_OVF = 0xf3,
};

#define MNT_THIRD_BYTE 0x88
enum mode_bit {
	MODE_EXEC_64_BIT = 1,
	MODE_EXEC_32_BIT = 2,
	MODE_EXEC_INTERRUPTS = 4,
	MODE_TSX_INSIDE = 1,
	MODE_TSX_ABORT = 2,
};

enum ip_form {
	IP_SUPPRESSED = 0,
	IP_UPDATE_16 = 1,
	IP_UPDATE_32 = 2,
	IP_SIGNED_48 = 3,
	IP_UPDATE_48 = 4,
	IP_FULL = 6,
};

enum packet_type {
	PACKET_INVALID,
	PACKET_PAD,
	PACKET_TNT, // payload: the outcomes, oldest first, below a stop bit
	PACKET_TIP,
	PACKET_TIP_PGE,
	PACKET_TIP_PGD,
	PACKET_FUP,
	PACKET_MODE_EXEC,
	PACKET_MODE_TSX,
	PACKET_PSB,
	PACKET_PSBEND,
	PACKET_OVF,
	PACKET_TSC,
	PACKET_TMA,
	PACKET_MTC,
	PACKET_CYC,
	PACKET_CBR,
	PACKET_PIP,
	PACKET_VMCS,
	PACKET_STOP,
	PACKET_MNT,
	PACKET_PTW,
	PACKET_EXSTOP,
	PACKET_MWAIT,
	PACKET_PWRE,
	PACKET_PWRX,
	PACKET_CFE,
	PACKET_EVD,
	PACKET_TRIG,
	PACKET_BBP,
	PACKET_BIP, // payload: the item, whose id is in the first byte
	PACKET_BEP,
	PACKET_TYPES,
};

struct packet {
	enum packet_type type;
	uint8_t size;
	uint8_t ip_form;
	bool binds_fup; // the next FUP only says where this happened
	uint64_t payload;
};

/** What the meaning of a packet's bytes depends on. All zeros will do for most streams. */
struct packet_context {
	uint8_t errata;	    // see errata.h
	uint8_t item_bytes; // within a block of PEBS items, the size of each
};

/** Parses the packet at @bytes. Returns false if it needs more than @size bytes. */
bool packet_parse_in(struct packet_context *context, const uint8_t *bytes, size_t size,
		     struct packet *packet);

static inline bool packet_parse(const uint8_t *bytes, size_t size, struct packet *packet)
{
	return packet_parse_in(&(struct packet_context){ 0 }, bytes, size, packet);
}

/** Returns the name of a type of packet, in lower case. */
const char *packet_name(enum packet_type type);

/** Returns the first PSB that is followed by something else, or NULL. */
const uint8_t *packet_find_psb(const uint8_t *bytes, size_t size);

/** Returns the size of the IP in a packet of @form, or -1 for a reserved form. */
static inline int ip_size(unsigned form)
{
	static const int8_t sizes[8] = { 0, 2, 4, 6, 6, -1, 8, -1 };
	return sizes[form];
}

/** Expands an IP that is not suppressed. Bytes of @payload beyond its size are ignored. */
static inline uint64_t ip_expand(uint64_t last_ip, unsigned form, uint64_t payload)
{
	static const uint64_t masks[8] = { 0, 0xffff,	 0xffffffff, 0xffffffffffff, 0xffffffffffff,
					   0, UINT64_MAX };
	uint64_t high = form == IP_SIGNED_48 ? -(payload >> 47 & 1) : last_ip;
	return (high & ~masks[form]) | (payload & masks[form]);
}
