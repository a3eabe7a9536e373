// What must be known about a recording to read its packets: the CPU, and how it was told to trace.
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** The bits of IA32_RTIT_CTL, which are also those of perf_event_attr.config. */
enum trace_control {
	CONTROL_PT = 1 << 0,
	CONTROL_CYC = 1 << 1,
	CONTROL_MTC = 1 << 9,
	CONTROL_TSC = 1 << 10,
	CONTROL_NORETCOMP = 1 << 11,
	CONTROL_BRANCH = 1 << 13,
	CONTROL_MTC_PERIOD = 15 << 14,
	CONTROL_CYC_THRESHOLD = 15 << 19,
};

#define MTC_PERIOD_SHIFT 14

/** An Intel CPU, as CPUID leaf 1 displays it. All zeros: unknown, or another vendor's. */
struct cpu_model {
	uint16_t family;
	uint8_t model, stepping;
};

/** Returns @cpu as it is stored in traces and packs. */
static inline uint64_t cpu_model_number(struct cpu_model cpu)
{
	return (uint64_t)cpu.family << 16 | (uint64_t)cpu.model << 8 | cpu.stepping;
}

static inline struct cpu_model cpu_model_of(uint64_t number)
{
	return (struct cpu_model){ (uint16_t)(number >> 16), (uint8_t)(number >> 8),
				   (uint8_t)number };
}

/** Each field is 0 where it is not known. */
struct trace_config {
	struct cpu_model cpu;
	uint64_t control;		      // enum trace_control
	uint32_t tsc_per_crystal_numerator;   // CPUID leaf 0x15, EBX
	uint32_t tsc_per_crystal_denominator; // and EAX
	uint32_t nonturbo_ratio; // the TSC's rate in bus clocks, as CBR counts the core's
};

/** Old kernels set neither bit, and always trace branches. */
static inline bool config_traces_branches(const struct trace_config *config)
{
	return !(config->control & CONTROL_PT) || config->control & CONTROL_BRANCH;
}
