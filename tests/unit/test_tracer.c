// The tracer's API, fed with made-up records of generated code.
#include "testing.h"

#include "debug/tracer/fed.h"
#include "debug/tracer/log.h"
#include "debug/tracer/state.h"
#include "packet/write.h"

#define PID 100
#define CODE_VADDR 0x10000
#define NOP 0x90
#define CLC 0xf8

struct bench {
	struct ptsight_tracer *tracer;
	struct ptsight_error error;
	uint64_t time_ns;
	uint64_t restarted_bytes; // the latest that the first thread was restarted for
};

static void take(struct bench *bench, struct record record)
{
	record.pid = record.pid ? record.pid : PID;
	record.tid = record.tid ? record.tid : PID;
	record.time_ns = ++bench->time_ns;
	assert_int_equal(tracer_take(bench->tracer, &record, &bench->error), 0);
}

static void on_restart(void *context, uint32_t tid, uint64_t ring_bytes)
{
	if (tid == PID || tid == PTSIGHT_ALL_THREADS)
		((struct bench *)context)->restarted_bytes = ring_bytes;
}

/** Fills a line of code with one instruction of one byte. */
static void write_code(struct bench *bench, uint64_t vaddr, uint8_t opcode)
{
	uint8_t line[CODE_LINE_BYTES];
	memset(line, opcode, sizeof(line));
	take(bench,
	     (struct record){ RECORD_CODE, .bytes = line, sizeof(line), .map.start = vaddr });
}

/** The thread runs @count instructions from @vaddr, and stops. */
static void run(struct bench *bench, uint32_t tid, uint64_t vaddr, unsigned count)
{
	uint8_t packets[64 + WRITE_SLACK_BYTES] = { 0 };
	uint8_t *out =
		write_psbend(write_mode_64_bit(write_tsc(write_psb(packets), bench->time_ns)));
	out = write_ip_as(out, HEADER_TIP_PGE, IP_FULL, vaddr);
	write_disable(write_ip_as(out, HEADER_FUP, IP_FULL, vaddr + count));
	take(bench, (struct record){ RECORD_TRACE, .tid = tid, .bytes = packets, 64,
				     .trace.reference = bench->time_ns });
}

static void start(struct bench *bench, uint32_t tid, uint64_t ring_bytes)
{
	assert_int_equal(ptsight_tracer_start(bench->tracer, tid, ring_bytes, &bench->error), 0);
}

static int set_up(void **state)
{
	static const struct setup setup = { .is_ordered = true,
					    .has_pt = true,
					    .pt.control = CONTROL_PT | CONTROL_TSC | CONTROL_BRANCH,
					    .clock.multiplier = 1 };
	static struct bench bench;
	bench = (struct bench){ 0 };
	*state = &bench;
	TRY(tracer_open_fed((struct feeder){ on_restart, &bench }, &bench.tracer, &bench.error));
	take(&bench, (struct record){ RECORD_HEADER, .text = "soft", .setup = &setup });
	take(&bench, (struct record){ RECORD_EXEC, .text = "made-up" });
	take(&bench, (struct record){ RECORD_MAP, .text = ANONYMOUS_PATH,
				      .map = { CODE_VADDR, PAGE_BYTES } });
	write_code(&bench, CODE_VADDR, NOP);
	return 0;
}

static int tear_down(void **state)
{
	ptsight_tracer_close(((struct bench *)*state)->tracer);
	return 0;
}

/** Returns the log as the first letter of each instruction, and "-" for each gap. */
static const char *spell(struct bench *bench, uint64_t offset, uint64_t count)
{
	static char letters[64];
	const struct ptsight_log_options options = { sizeof(options), offset, count };
	AUTO(ptsight_log) struct ptsight_log *log = NULL;
	assert_int_equal(ptsight_log_open(bench->tracer, PID, &options, &log, &bench->error), 0);
	size_t used = 0;
	for (struct ptsight_log_entry entry;
	     used + 1 < sizeof(letters) &&
	     ptsight_log_read(log, &entry, sizeof(entry), 1, &bench->error) == 1;)
		letters[used++] = (char)(entry.gap ? '-' : *entry.text);
	letters[used] = '\0';
	return letters;
}

TEST(a_log_is_read_in_batches_after_its_tracer_is_gone)
{
	struct bench *bench = *state;
	start(bench, PID, 1);
	run(bench, PID, CODE_VADDR, 9);
	const struct ptsight_log_options options = { sizeof(options), 6, 5 };
	AUTO(ptsight_log) struct ptsight_log *log = NULL;
	assert_int_equal(ptsight_log_open(bench->tracer, PID, &options, &log, &bench->error), 0);
	ptsight_tracer_close(TAKE(bench->tracer));

	struct {
		struct ptsight_log_entry entry;
		uint64_t of_a_later_version;
	} batch[3];
	memset(batch, 0xff, sizeof(batch));
	assert_int_equal(ptsight_log_read(log, &batch->entry, 8, 3, &bench->error), -EINVAL);
	assert_int_equal(ptsight_log_read(log, &batch->entry, sizeof(*batch), 3, &bench->error), 3);
	assert_int_equal(ptsight_log_read(log, &batch->entry, sizeof(*batch), 3, &bench->error), 2);
	const struct ptsight_log_entry *last = &batch[1].entry;
	assert_true(last->offset == 2 && last->vaddr == CODE_VADDR + 6 && !last->gap);
	assert_true(last->length == 1 && *last->bytes == NOP && !batch[1].of_a_later_version);
	assert_string_equal(last->text, "nop");
	assert_int_equal(ptsight_log_read(log, &batch->entry, sizeof(*batch), 3, &bench->error), 0);
}

TEST(each_gap_is_on_one_page_of_the_log)
{
	struct bench *bench = *state;
	start(bench, PID, 1);
	for (int i = 0; i < 2; i++) {
		run(bench, PID, 2 * CODE_VADDR, 1);
		run(bench, PID, CODE_VADDR, 2);
	}
	assert_string_equal(spell(bench, PTSIGHT_LOG_LATEST, 9), "-nn-nn");
	take(bench, (struct record){ RECORD_LOST, .text = "" });
	assert_string_equal(spell(bench, 3, 2), "-nn-");
	assert_string_equal(spell(bench, 1, 2), "nn-");
	assert_string_equal(spell(bench, 1, 1), "n");
}

TEST(a_small_ring_keeps_its_psbs_when_all_threads_are_started)
{
	struct bench *bench = *state;
	start(bench, PID, 4097);
	start(bench, PTSIGHT_ALL_THREADS, 1 << 20);
	assert_int_equal(bench->restarted_bytes, 8192);
	take(bench, (struct record){ RECORD_FORK, .tid = PID + 1, .parent = { PID, PID } });
	assert_int_equal(tracer_ring_bytes(bench->tracer, PID + 1), 1 << 20);
}

TEST(only_the_latest_threads_that_have_ended_are_kept)
{
	struct bench *bench = *state;
	start(bench, PTSIGHT_ALL_THREADS, 1);
	for (uint32_t tid = 1001; tid <= 1100; tid++) {
		take(bench, (struct record){ RECORD_FORK, .tid = tid, .parent = { PID, PID } });
		run(bench, tid, CODE_VADDR, tid - 1000);
		take(bench, (struct record){ RECORD_EXIT, .tid = tid });
	}
	char *text;
	assert_int_equal(ptsight_tracer_run(bench->tracer, "show-profile all", NULL, 0, &text,
					    &bench->error),
			 0);
	assert_non_null(strstr(text, "1,564 instructions")); // of the last 17: 84 to 100
	ptsight_text_free(text);
}

TEST(code_goes_once_no_ring_needs_it)
{
	struct bench *bench = *state;
	start(bench, PID, 1);
	for (int i = 0; i < 100000; i++) {
		write_code(bench, CODE_VADDR, i % 2 ? CLC : NOP);
		run(bench, PID, CODE_VADDR, 1);
	}
	assert_true(journal_bytes(&bench->tracer->journal) < 8 << 20);
	assert_string_equal(spell(bench, 63, 4), "ncnc");
}

TEST(an_idle_thread_keeps_its_code_up_to_a_limit)
{
	struct bench *bench = *state;
	start(bench, PID, 1);
	run(bench, PID, CODE_VADDR, 2);
	for (int i = 0; i < 600000; i++) {
		write_code(bench, CODE_VADDR, CLC);
		if (i == 100000)
			assert_string_equal(spell(bench, PTSIGHT_LOG_LATEST, 9), "nn");
	}
	assert_true(journal_bytes(&bench->tracer->journal) < 200 << 20);
	run(bench, PID, CODE_VADDR, 1);
	assert_string_equal(spell(bench, PTSIGHT_LOG_LATEST, 9), "c");
}

TEST(code_of_a_child_counts_only_while_it_shares_the_memory)
{
	struct bench *bench = *state;
	uint8_t line[CODE_LINE_BYTES];
	memset(line, CLC, sizeof(line));
	struct record code = {
		RECORD_CODE, 7, 7, .bytes = line, sizeof(line), .map.start = CODE_VADDR
	};
	start(bench, PID, 1);
	take(bench, code);
	run(bench, PID, CODE_VADDR, 1);
	take(bench, (struct record){ RECORD_SHARE, 7, 7, .parent = { PID, PID } });
	take(bench, code);
	run(bench, PID, CODE_VADDR, 1);
	take(bench, (struct record){ RECORD_EXEC, 7, 7, .text = "child" });
	memset(line, NOP, sizeof(line));
	take(bench, code);
	run(bench, PID, CODE_VADDR, 1);
	assert_string_equal(spell(bench, PTSIGHT_LOG_LATEST, 9), "ncc");
}

#define ON_BENCH(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_BENCH(a_log_is_read_in_batches_after_its_tracer_is_gone),
		ON_BENCH(each_gap_is_on_one_page_of_the_log),
		ON_BENCH(a_small_ring_keeps_its_psbs_when_all_threads_are_started),
		ON_BENCH(only_the_latest_threads_that_have_ended_are_kept),
		ON_BENCH(code_goes_once_no_ring_needs_it),
		ON_BENCH(an_idle_thread_keeps_its_code_up_to_a_limit),
		ON_BENCH(code_of_a_child_counts_only_while_it_shares_the_memory),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
