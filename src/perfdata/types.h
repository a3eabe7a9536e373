// The types of perf's own records and features that only a reader meets.
#pragma once

#include "perfdata/format.h"

enum read_record_type {
	USER_RECORD_ATTR = 64,
	USER_RECORD_TRACING_DATA = 66,
	USER_RECORD_BUILD_ID = 67,
	USER_RECORD_ROUND = 68,
	USER_RECORD_FEATURE = 80,
	USER_RECORD_COMPRESSED = 81,
	USER_RECORD_COMPRESSED2 = 83,
};

enum read_feature {
	READ_FEATURE_HOSTNAME = 3,
	READ_FEATURE_RELEASE = 4,
	READ_FEATURE_VERSION = 5,
	READ_FEATURE_ARCH = 6,
	READ_FEATURE_CPU_NAME = 8,
	READ_FEATURE_CPUID = 9,
	READ_FEATURE_COMMAND = 11,
	READ_FEATURE_PARTS = 24,
};
