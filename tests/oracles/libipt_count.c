// Counts the instructions of a raw PT stream with libipt's block decoder: the peer that ptsight's
// totals and speed are held to. Prints "INSTRUCTIONS ERRORS".
//
// usage: libipt_count TRACE [FILE ADDR OFFSET SIZE]...
#include <fcntl.h>
#include <intel-pt.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

static void need(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "libipt_count: cannot use %s\n", what);
	exit(1);
}

/** Decodes from one sync point on, and returns the error that ended it. */
static int count_blocks(struct pt_block_decoder *decoder, int status, uint64_t *instructions)
{
	while (status >= 0) {
		struct pt_event event;
		struct pt_block block = { 0 };
		if (status & pts_event_pending) {
			status = pt_blk_event(decoder, &event, sizeof(event));
		} else if (status & pts_eos) {
			return -pte_eos;
		} else {
			status = pt_blk_next(decoder, &block, sizeof(block));
			*instructions += block.ninsn;
		}
	}
	return status;
}

int main(int argc, char **argv)
{
	need(argc >= 2 && argc % 4 == 2, "these arguments");
	struct stat file;
	int fd = open(argv[1], O_RDONLY);
	need(fd >= 0 && fstat(fd, &file) == 0, argv[1]);
	struct pt_config config = { .size = sizeof(config) };
	config.begin = mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	need(config.begin != MAP_FAILED, argv[1]);
	config.end = config.begin + file.st_size;

	// Sections from a cache get libipt's block cache, which is its fast way.
	struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
	struct pt_image_section_cache *sections = pt_iscache_alloc(NULL);
	need(decoder && sections && pt_iscache_set_limit(sections, UINT64_MAX) == 0, "libipt");
	for (char **image = argv + 2; *image; image += 4) {
		int section = pt_iscache_add_file(sections, image[0], strtoull(image[2], NULL, 0),
						  strtoull(image[3], NULL, 0),
						  strtoull(image[1], NULL, 0));
		need(section >= 0 && pt_image_add_cached(pt_blk_get_image(decoder), sections,
							 section, NULL) >= 0,
		     image[0]);
	}

	uint64_t instructions = 0, errors = 0;
	for (int status; (status = pt_blk_sync_forward(decoder)) != -pte_eos; errors++)
		if (count_blocks(decoder, status, &instructions) == -pte_eos)
			break;
	printf("%lu %lu\n", instructions, errors);
	pt_blk_free_decoder(decoder);
	pt_iscache_free(sections);
	return 0;
}
