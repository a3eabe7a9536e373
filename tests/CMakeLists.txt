function(add_unit_test name)
	add_executable(test_${name} unit/test_${name}.c ${ARGN})
	target_compile_options(test_${name} PRIVATE -Wall)
	target_link_libraries(test_${name} PRIVATE libptsight cmocka)
	add_test(NAME ${name} COMMAND test_${name})
endfunction()

add_unit_test(base)
add_unit_test(x86)
add_unit_test(packets)
add_unit_test(tracer)
add_unit_test(flows unit/generate_flow.c)
target_link_libraries(test_x86 PRIVATE Zydis)
target_link_libraries(test_packets PRIVATE ipt)
target_link_libraries(test_flows PRIVATE ipt)

# Independent answers, for the tests in Python and for the benchmarks.
add_executable(libipt_count oracles/libipt_count.c)
target_link_libraries(libipt_count PRIVATE ipt)
add_executable(single_step oracles/single_step.c)
add_executable(as_hardware ../bench/as_hardware.c)
target_link_libraries(as_hardware PRIVATE ipt)

# Gives the tracer a stored recording, as the debugger's stub gives it a live one.
add_executable(feed_tracer drivers/feed_tracer.c)
target_compile_options(feed_tracer PRIVATE ${WARNINGS})
target_link_libraries(feed_tracer PRIVATE libptsight)

add_library_user(use_library drivers/use_library.c)
add_library_user(test_library unit/test_library.c)
target_link_libraries(test_library PRIVATE cmocka pthread)
add_test(NAME library COMMAND test_library)

# The command and the shared library again, with a double of the kernel. It defines all that
# record/hardware/kernel.c does, so the linker never takes that file from the archive.
set(DOUBLE_SOURCES double/events.c double/own_thread.c double/rings.c double/script.c
	double/tracing.c double/waiting.c)
add_shared_library(libptsight_double ${CMAKE_CURRENT_BINARY_DIR}/double ${DOUBLE_SOURCES})
add_executable(ptsight_double $<TARGET_OBJECTS:ptsight> ${DOUBLE_SOURCES})
target_compile_options(ptsight_double PRIVATE ${WARNINGS})
target_link_libraries(ptsight_double PRIVATE commands)
set_target_properties(ptsight_double PROPERTIES OUTPUT_NAME ptsight
	RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/double)

# The command again, with the analysis that CONTRIBUTING.md adds: its file, and its line in the table.
set(table ${PROJECT_SOURCE_DIR}/src/analysis/analyses.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(READ ${table} text)
string(REPLACE "X(slowest)" "X(slowest) X(taken)" text "${text}")
file(GENERATE OUTPUT example/analysis/analyses.h CONTENT "${text}")
add_executable(ptsight_example $<TARGET_OBJECTS:ptsight> ../examples/analysis.c
	../src/analysis/analyses.c)
target_include_directories(ptsight_example BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/example)
target_compile_options(ptsight_example PRIVATE ${WARNINGS})
target_link_libraries(ptsight_example PRIVATE commands)
set_target_properties(ptsight_example PROPERTIES OUTPUT_NAME ptsight
	RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/example)

# The command again, for the benchmark of its consumers.
add_executable(ptsight_metered $<TARGET_OBJECTS:ptsight> ../bench/metered.c)
target_link_libraries(ptsight_metered PRIVATE commands)
target_link_options(ptsight_metered PRIVATE
	LINKER:--wrap=stream_read_log,--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock)
