// POSIX's ustar header, with GNU tar's binary sizes for files of 8 GiB and more.
#include "pack/tar.h"

#include <endian.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <tar.h>

#include "base/bytes.h"

#define MAX_OCTAL_SIZE 077777777777ul
#define BINARY_SIZE_MARK 0x80 // as the first four bytes of the size

struct header {
	char name[TAR_NAME_BYTES], mode[8], uid[8], gid[8], size[12], time[12], checksum[8];
	char type, link[TAR_NAME_BYTES], magic[TMAGLEN], version[TVERSLEN];
	char rest[247];
};
_Static_assert(sizeof(struct header) == TAR_BLOCK_BYTES, "a header fills its block");

static uint64_t checksum_of(struct header header)
{
	uint64_t sum = 0;
	memset(header.checksum, ' ', sizeof(header.checksum));
	for (size_t i = 0; i < sizeof(header); i++)
		sum += ((const uint8_t *)&header)[i];
	return sum;
}

static void put_octal(char *field, size_t size, uint64_t value)
{
	for (size_t at = size - 1; at--; value /= 8)
		field[at] = (char)('0' + value % 8);
}

static uint64_t get_octal(const char *field, size_t size)
{
	uint64_t value = 0;
	for (size_t at = 0; at < size && field[at] >= '0' && field[at] <= '7'; at++)
		value = value * 8 + (uint64_t)(field[at] - '0');
	return value;
}

void tar_write_header(uint8_t block[TAR_BLOCK_BYTES], const struct tar_member *member)
{
	struct header header = { .mode = "0000600", .type = REGTYPE, .magic = TMAGIC };
	memcpy(header.name, member->name, strnlen(member->name, TAR_NAME_BYTES));
	memcpy(header.version, TVERSION, TVERSLEN);
	put_octal(header.uid, sizeof(header.uid), 0);
	put_octal(header.gid, sizeof(header.gid), 0);
	put_octal(header.time, sizeof(header.time), 1); // tar warns of a time of 0
	if (member->size <= MAX_OCTAL_SIZE) {
		put_octal(header.size, sizeof(header.size), member->size);
	} else {
		store_u32(header.size, BINARY_SIZE_MARK);
		store_u64(header.size + 4, htobe64(member->size));
	}
	put_octal(header.checksum, sizeof(header.checksum), checksum_of(header));
	memcpy(block, &header, sizeof(header));
}

bool tar_read_header(const uint8_t block[TAR_BLOCK_BYTES], struct tar_member *member)
{
	struct header header;
	memcpy(&header, block, sizeof(header));
	*member = (struct tar_member){ .size = load_u32(header.size) == BINARY_SIZE_MARK
						       ? be64toh(load_u64(header.size + 4))
						       : get_octal(header.size,
								   sizeof(header.size)) };
	memcpy(member->name, header.name, TAR_NAME_BYTES);
	return header.type == REGTYPE && memcmp(header.magic, TMAGIC, TMAGLEN - 1) == 0 &&
	       get_octal(header.checksum, sizeof(header.checksum)) == checksum_of(header);
}
