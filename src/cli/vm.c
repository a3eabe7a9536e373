// ptsight vm: runs a program in a Linux guest under QEMU, with the kernel's events and its own.
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "cli/input_options.h"
#include "cli/run_options.h"
#include "record/launch.h"
#include "record/qemu/command.h"
#include "record/vm/console.h"
#include "record/vm/guest.h"

#define IDLE_MS 50
#define MAX_CPUS 64
#define MAX_LIST_BYTES 4000 // sysfs would split a longer write
#define MIN_MEMORY_BYTES (128ul << 20)
#define SPARE_MEMORY_BYTES (512ul << 20)
#define MAX_MEMORY_BYTES (1ul << 40)

// Without tsc=reliable the guest gives up the TSC for a clock that it reads through a device.
#define KERNEL_OPTIONS                                                               \
	"console=ttyS0 quiet printk.time=0 printk.devkmsg=on panic=-1 tsc=reliable " \
	"no_timer_check "                                                            \
	"cryptomgr.notests rdinit=" GUEST_FOLDER "/init"

struct vm {
	struct run run;
	struct job job;
	const char *image, *headers, *more_options;
	uint64_t cpus, memory_bytes, boot_ns;
	size_t list_bytes; // of the events

	struct kernel kernel;
	struct work work;
	struct ports ports;
	int ending; // of the guest's program: its status, or a guest_ending
};

static void auto_vm(struct vm *vm)
{
	auto_ports(&vm->ports);
	auto_work(&vm->work);
	vector_fini(&vm->job.events);
	vector_fini(&vm->job.files);
	vector_fini(&vm->job.modules);
}

static int take_events(void *field, const char *value, struct ptsight_error *error)
{
	struct vm *vm = field;
	vm->list_bytes += strlen(value) + 1;
	if (vm->list_bytes > MAX_LIST_BYTES)
		return fail(error, E2BIG,
			    "the kernel takes at most %d bytes; use patterns or groups",
			    MAX_LIST_BYTES);
	return vector_push(&vm->job.events, value) ? 0 : fail_no_memory(error);
}

#define OPTIONS struct vm
static const struct option_row rows[] = {
	{ .text = "usage: ptsight vm [OPTION]... -- PROGRAM [ARGUMENT]...\n"
		  "\n"
		  "Boots Linux under QEMU, runs a program there, and writes one trace with the\n"
		  "kernel's events and the program's tracepoints. Exits as the program did.\n"
		  "\n" },
	{ "-e, --events LIST", CALL_WITH_ALL(take_events),
	  "Of the kernel: NAME, GROUP or GROUP:NAME, with commas\n"
	  "between; a NAME may have * and ?. '' is none, and the\n"
	  "default is " DEFAULT_EVENTS },
	{ "-o, --output FILE", CALL(run.path, take_trace_path),
	  "Default " DEFAULT_TRACE "; an older one is kept as FILE.old" },
	{ "--file PATH", TEXTS(job.files), "Give the guest this file, folder or program too" },
	{ "--module FILE", TEXTS(job.modules), "Load this module too; FILE.c is built first" },
	{ "--instructions", FLAG(run.options.counts_instructions),
	  "Let time be the guest's instructions, one a nanosecond" },
	{ "--cpus N", COUNT(cpus, 1, MAX_CPUS), "Of the guest (2)" },
	{ "--memory SIZE", SIZE(memory_bytes, MIN_MEMORY_BYTES, MAX_MEMORY_BYTES),
	  "Of the guest (512M more than its files need)" },
	{ "--kernel FILE", TEXT(image), "A vmlinuz; by default the newest that has headers" },
	{ "--headers FOLDER", TEXT(headers), "That kernel's headers or built tree" },
	{ "--append TEXT", TEXT(more_options), "More for the kernel's command line" },
	{ "--boot-timeout SECONDS", SECONDS(boot_ns, NS_PER_MS),
	  "Give up on a kernel that has not started init by then (180)" },
	{ "--max-size SIZE", SIZE(run.max_bytes, MIN_TRACE_BYTES, MAX_TRACE_BYTES), MAX_SIZE_HELP },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight vm -e sched_switch,raw_syscalls -- sleep 0.1 && ptsight events\n" },
	{ 0 },
};

static int prepare_guest(struct vm *vm, struct ptsight_error *error)
{
	uint64_t size;
	TRY(qemu_check_installed(SYSTEM_QEMU, error));
	TRY(kernel_find(&vm->kernel, vm->image, vm->headers, error));
	vm->work.warnings = &stderr_warnings;
	TRY(work_open(&vm->work, error));
	TRY(guest_build(&vm->job, &vm->kernel, &vm->work, &size, error));
	// The archive and its files are in memory together, and those may take only half of it.
	if (!vm->memory_bytes)
		vm->memory_bytes = SPARE_MEMORY_BYTES + 3 * size;
	return ports_open(&vm->ports, &vm->work, error);
}

static void prepare_qemu(void *context)
{
	const struct vm *vm = context;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (chdir(vm->work.folder) < 0)
		_exit(EXIT_FAILED);
}

/** Returns the signal that stands for the user's wish to stop, or 0. */
static int stopping_signal(const struct vm *vm)
{
	return run_interruption() ?: vm->ports.is_output_gone ? SIGPIPE : 0;
}

/** Returns false if the kernel took too long to boot. */
static bool follow_guest(struct vm *vm)
{
	uint64_t deadline_ns = monotonic_ns() + vm->boot_ns;
	bool is_stuck = false, is_ending = false;
	while (run_step(&vm->run, IDLE_MS)) {
		ports_forward(&vm->ports);
		if (monotonic_ns() >= deadline_ns) {
			is_stuck = !console_has_booted(&vm->work);
			deadline_ns = UINT64_MAX;
		}
		if (!is_ending && (is_stuck || stopping_signal(vm))) {
			is_ending = true;
			run_signal(&vm->run, SIGTERM);
		}
	}
	ports_forward(&vm->ports);
	return !is_stuck;
}

/** The trace is to tell how the guest's program ended, and not how QEMU did. */
static void take_guest_ending(void *context, struct record *end)
{
	struct vm *vm = context;
	ports_forward(&vm->ports);
	vm->ending = console_report(&vm->work, stopping_signal(vm));
	if (vm->ending < 0)
		end->end.reason = END_STOPPED;
	end->end.has_status = vm->ending >= 0;
	end->end.wait_status = W_EXITCODE(MAX(vm->ending, 0), 0);
}

static int record_guest(struct vm *vm)
{
	struct ptsight_error error;
	vm->ending = GUEST_DIED;
	vm->run.amend_end = take_guest_ending;
	vm->run.keeps_temp_file = true; // a mistake in the name of an event costs no trace its name
	if (run_start(&vm->run, &error))
		return say_failure(&error);
	bool is_in_time = follow_guest(vm), has_booted = console_has_booted(&vm->work);
	int ending = vm->ending;
	if (ending == GUEST_REFUSED || !has_booted)
		vm->run.path = NULL;
	else
		run_publish(&vm->run);
	int status = run_finish(&vm->run);
	if (stopping_signal(vm))
		return EXIT_SIGNAL_BASE + stopping_signal(vm);
	if (!has_booted)
		say("%s did not boot%s; check that it is a whole x86-64 kernel, and raise %s",
		    vm->kernel.image, is_in_time ? "" : " in time",
		    is_in_time ? "--memory" : "--boot-timeout");
	else if (ending == GUEST_DIED)
		say("the guest stopped before the program had ended; if it ran out of memory, "
		    "raise --memory");
	return status || ending < 0 ? EXIT_FAILED : ending;
}

static int boot(struct vm *vm)
{
	char cpus[32], memory[32], ports[PORTS][2][64];
	AUTO(free) char *kernel_options = NULL;
	if (asprintf(&kernel_options, KERNEL_OPTIONS " %s", vm->more_options) < 0)
		return EXIT_FAILED;
	snprintf(cpus, sizeof(cpus), "%lu", vm->cpus);
	snprintf(memory, sizeof(memory), "%luM", vm->memory_bytes >> 20);
	// By default the third port would share its interrupt with the first.
	const int interrupts[PORTS] = { 4, 3, 7 };
	for (int i = 0; i < PORTS; i++) {
		snprintf(ports[i][0], sizeof(ports[i][0]), "file,id=port%d,path=" PORT_FILE, i, i);
		snprintf(ports[i][1], sizeof(ports[i][1]), "isa-serial,chardev=port%d,irq=%d", i,
			 interrupts[i]);
	}
	// With a thread for each CPU, QEMU 7.2 can hang as the kernel patches a tracepoint's site.
	// With one for all, 9.1 and later do not tell on which CPU a program's own event was.
	bool has_threads =
		!vm->run.options.counts_instructions && qemu_is_at_least(SYSTEM_QEMU, "9.1");
	// clang-format off
	char *argv[] = {
		SYSTEM_QEMU, "-nodefaults", "-no-user-config", "-no-reboot",
		"-display", "none", "-nic", "none",
		"-accel", has_threads ? "tcg,thread=multi" : "tcg,thread=single",
		"-cpu", "max,la57=off", "-smp", cpus, "-m", memory,
		"-kernel", vm->kernel.image, "-initrd", INITRAMFS, "-append", kernel_options,
		"-chardev", ports[0][0], "-device", ports[0][1],
		"-chardev", ports[1][0], "-device", ports[1][1],
		"-chardev", ports[2][0], "-device", ports[2][1],
		NULL,
	};
	// clang-format on
	struct recorder_options *recording = &vm->run.options;
	recording->backend = BACKEND_QEMU;
	recording->argv = argv;
	recording->guest_argv = vm->job.argv;
	recording->prepare = prepare_qemu;
	recording->context = vm;
	int status = record_guest(vm);
	recording->argv = NULL;
	return status;
}

static int command_vm(struct command_line *line, struct ptsight_error *error)
{
	AUTO(vm)
	struct vm vm = { RUN_DEFAULTS, .more_options = "", .cpus = 2,
			 .boot_ns = 180 * NS_PER_SECOND };
	vm.run.path = DEFAULT_TRACE;
	TRY(parse_options(line, &vm, error));
	vm.job.argv = line->words;
	if (!*vm.job.argv)
		return misuse(error, "name the program to run, after --");
	if (vm.headers && !vm.image)
		return misuse(error, "name the kernel of those headers too, with --kernel");

	if (child_search_path(*vm.job.argv, vm.job.program, error) < 0) {
		say_failure(error);
		return run_failure_status(error->code);
	}
	run_catch_signals();
	int status = prepare_guest(&vm, error);
	if (run_interruption())
		return EXIT_SIGNAL_BASE + run_interruption();
	return status < 0 ? status : boot(&vm);
}

const struct command vm_command = {
	"vm", "Run a program in a Linux guest, and trace its kernel's events too", rows, command_vm
};
