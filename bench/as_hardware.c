// usage: as_hardware IN OUT
// Writes the flow of the software recorder's packets again, as a CPU with CYC and MTC on would:
// short TNTs, a CYC before each TNT and TIP, an MTC now and then, PADs, and no hints. The cycles
// are made up.
#include <fcntl.h>
#include <intel-pt.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define SHORT_TNT_BITS 6
#define CYCLES_PER_MTC 700 // perf's default period, at 2.1 GHz
#define PACKETS_PER_PADDING 8
#define GROWTH 8

static struct pt_encoder *encoder;
static struct pt_packet_tnt outcomes;
static uint64_t random_state = 1, cycles, crystal, packets;

static void put(struct pt_packet packet)
{
	if (pt_enc_next(encoder, &packet) < 0)
		abort();
}

static void put_timed(struct pt_packet packet)
{
	random_state = random_state * 6364136223846793005u + 1442695040888963407u;
	uint64_t passed = 1 + (random_state >> 58) * (random_state >> 52 & 63) / 64;
	cycles += passed;
	if (cycles / CYCLES_PER_MTC > crystal) {
		put((struct pt_packet){ ppt_cyc, .payload.cyc.value = 1 });
		put((struct pt_packet){ ppt_mtc, .payload.mtc.ctc = (uint8_t)++crystal });
	}
	put((struct pt_packet){ ppt_cyc, .payload.cyc.value = passed });
	put(packet);
	uint64_t offset = 0;
	if (++packets % PACKETS_PER_PADDING == 0)
		for (pt_enc_get_offset(encoder, &offset); offset % 8; offset++)
			put((struct pt_packet){ ppt_pad });
}

static void flush_outcomes(void)
{
	if (outcomes.bit_size)
		put_timed((struct pt_packet){ ppt_tnt_8, .payload.tnt = outcomes });
	outcomes = (struct pt_packet_tnt){ 0 };
}

static void take(struct pt_packet packet)
{
	if (packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64) {
		for (int bit = packet.payload.tnt.bit_size; bit--;) {
			outcomes.payload =
				outcomes.payload << 1 | (packet.payload.tnt.payload >> bit & 1);
			if (++outcomes.bit_size == SHORT_TNT_BITS)
				flush_outcomes();
		}
	} else if (packet.type != ppt_pad && packet.type != ppt_mnt) {
		flush_outcomes();
		(packet.type == ppt_tip ? put_timed : put)(packet);
	}
}

int main(int argc, char **argv)
{
	struct stat status;
	int fd = argc == 3 ? open(argv[1], O_RDONLY) : -1;
	FILE *file = fd < 0 || fstat(fd, &status) < 0 ? NULL : fopen(argv[2], "wb");
	if (!file) {
		perror("usage: as_hardware IN OUT");
		return 2;
	}
	size_t size = (size_t)status.st_size;
	uint8_t *in = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	uint8_t *out = mmap(NULL, GROWTH * size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (in == MAP_FAILED || out == MAP_FAILED)
		abort();
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(
		&(struct pt_config){ sizeof(struct pt_config), in, in + size });
	encoder = pt_alloc_encoder(
		&(struct pt_config){ sizeof(struct pt_config), out, out + GROWTH * size });

	struct pt_packet packet;
	int result = pt_pkt_sync_forward(decoder);
	while (result >= 0 && (result = pt_pkt_next(decoder, &packet, sizeof(packet))) >= 0)
		take(packet);
	flush_outcomes();
	uint64_t written = 0;
	pt_enc_get_offset(encoder, &written);
	bool is_whole = fwrite(out, 1, written, file) == written;
	return fclose(file) == 0 && is_whole && result == -pte_eos ? 0 : 1;
}
