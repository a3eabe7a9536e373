// Writing Intel PT packets. Each function returns the end of what it wrote, and may store up to
// WRITE_SLACK_BYTES beyond that.
#pragma once

#include "base/bytes.h"
#include "base/macros.h"
#include "packet/packet.h"

#define WRITE_SLACK_BYTES 16
#define MAX_TNT_BITS 48

/** Writes the low @count (at most MAX_TNT_BITS) of @outcomes, oldest first, as short TNTs. */
static inline uint8_t *write_tnt(uint8_t *out, uint64_t outcomes, unsigned count)
{
	// Six outcomes to a byte; the oldest packet takes the remainder.
	unsigned packets = (count + 5) / 6;
	uint64_t stop = UINT64_C(1) << count;
	uint64_t groups = outcomes & (stop - 1);
	groups = (groups & 0xffffff) | (groups >> 24) << 32;
	groups = (groups & 0x00000fff00000fff) | (groups & 0x00fff00000fff000) << 4;
	groups = (groups & 0x003f003f003f003f) | (groups & 0x0fc00fc00fc00fc0) << 2;

	uint64_t in_order = __builtin_bswap64(groups << ((64 - 8 * packets) & 63));
	uint64_t stops = 0x4040404040404000 | UINT64_C(1) << (count + 6 - 6 * packets);
	store_u64(out, (in_order | stops) << 1);
	return out + packets;
}

static inline uint8_t *write_ip_as(uint8_t *out, enum packet_header header, enum ip_form form,
				   uint64_t ip)
{
	*out = (uint8_t)(form << 5 | header);
	store_u64(out + 1, ip);
	return out + 1 + ip_size(form);
}

static inline enum ip_form ip_form_alone(uint64_t ip)
{
	return sign_extend(ip, 48) == ip ? IP_SIGNED_48 : IP_FULL;
}

/** Writes a TIP, TIP.PGE or FUP, compressed against *@last_ip, which it updates. */
static inline uint8_t *write_ip(uint8_t *out, enum packet_header header, uint64_t ip,
				uint64_t *last_ip)
{
	uint64_t changed = ip ^ *last_ip;
	*last_ip = ip;
	if (unlikely(ip_form_alone(ip) == IP_FULL) && changed >> 32)
		return write_ip_as(out, header, IP_FULL, ip);
	// The three shorter forms follow each other. A branch between them would be mispredicted.
	return write_ip_as(out, header, IP_UPDATE_16 + (changed >> 16 != 0) + (changed >> 32 != 0),
			   ip);
}

static inline uint8_t *write_disable(uint8_t *out)
{
	return write_ip_as(out, HEADER_TIP_PGD, IP_SUPPRESSED, 0);
}

static inline uint8_t *write_pair(uint8_t *out, unsigned first, unsigned second)
{
	out[0] = (uint8_t)first;
	out[1] = (uint8_t)second;
	return out + 2;
}

static inline uint8_t *write_psb(uint8_t *out)
{
	for (int i = 0; i < PSB_BYTES / 2; i++)
		out = write_pair(out, HEADER_EXTENDED, EXTENDED_PSB);
	return out;
}

static inline uint8_t *write_psbend(uint8_t *out)
{
	return write_pair(out, HEADER_EXTENDED, EXTENDED_PSBEND);
}

static inline uint8_t *write_mode_64_bit(uint8_t *out)
{
	return write_pair(out, HEADER_MODE, MODE_EXEC_64_BIT);
}

/** Writes the low 56 bits of @tsc. */
static inline uint8_t *write_tsc(uint8_t *out, uint64_t tsc)
{
	store_u64(out, tsc << 8 | HEADER_TSC);
	return out + 8;
}

/** Writes the @cycles since the last CYC. It goes before the packet that it times. */
static inline uint8_t *write_cyc(uint8_t *out, uint64_t cycles)
{
	uint64_t rest = cycles >> 5;
	*out++ = (uint8_t)(cycles << 3 | (rest ? 4 : 0) | 3);
	for (; rest; rest >>= 7)
		*out++ = (uint8_t)(rest << 1 | (rest >> 7 != 0));
	return out;
}

/** Writes the core's clock rate, as a multiple of the bus's. */
static inline uint8_t *write_cbr(uint8_t *out, uint8_t ratio)
{
	return write_pair(write_pair(out, HEADER_EXTENDED, EXTENDED_CBR), ratio, 0);
}

static inline uint8_t *write_mnt(uint8_t *out, uint64_t payload)
{
	out = write_pair(out, HEADER_EXTENDED, EXTENDED_MNT);
	*out = MNT_THIRD_BYTE;
	store_u64(out + 1, payload);
	return out + 9;
}
