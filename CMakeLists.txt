cmake_minimum_required(VERSION 3.16)
project(ptsight VERSION 0.1.0 LANGUAGES C ASM)

option(PTSIGHT_TESTS "Build the tests, which need cmocka and libipt" OFF)
option(PTSIGHT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(PTSIGHT_WERROR "Treat warnings in the product's source as errors" OFF)
option(PTSIGHT_FUZZ "Build the fuzzer, which needs Clang and PTSIGHT_SANITIZE" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-O2 -g)

set(WARNINGS -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wundef
	-Wvla -Wno-missing-field-initializers)
if(PTSIGHT_WERROR)
	list(APPEND WARNINGS -Werror)
endif()

# The runtime: no C library, no vector registers and no relocations, flattened into one image.
file(GLOB RUNTIME_SOURCES CONFIGURE_DEPENDS runtime/*.c runtime/*.S)
add_executable(runtime ${RUNTIME_SOURCES} src/x86/insn.c src/record/software/filters.c)
target_include_directories(runtime PRIVATE src include)
target_compile_options(runtime PRIVATE ${WARNINGS} -ffreestanding -fPIE -fvisibility=hidden
	-mgeneral-regs-only -fno-stack-protector -fcf-protection=none -fno-strict-aliasing
	-fno-asynchronous-unwind-tables -U_FORTIFY_SOURCE)
target_link_options(runtime PRIVATE -nostdlib -static-pie
	LINKER:-T,${CMAKE_SOURCE_DIR}/runtime/image.ld,-e,runtime_entry,--build-id=none)
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:--no-warn-rwx-segments)
check_c_source_compiles("int main(void) { return 0; }" LINKER_WARNS_OF_RWX)
unset(CMAKE_REQUIRED_LINK_OPTIONS)
if(LINKER_WARNS_OF_RWX)
	target_link_options(runtime PRIVATE LINKER:--no-warn-rwx-segments)
endif()
set_target_properties(runtime PROPERTIES OUTPUT_NAME runtime.elf
	LINK_DEPENDS ${CMAKE_SOURCE_DIR}/runtime/image.ld)

# Without .bss: every exec would pay for writing its zeros.
set(RUNTIME_IMAGE ${CMAKE_BINARY_DIR}/runtime.bin)
add_custom_command(OUTPUT ${RUNTIME_IMAGE} DEPENDS runtime VERBATIM
	COMMAND ${CMAKE_OBJCOPY} -O binary -j .text -j .data $<TARGET_FILE:runtime> ${RUNTIME_IMAGE})
set_source_files_properties(src/record/software/runtime_image.S PROPERTIES
	OBJECT_DEPENDS ${RUNTIME_IMAGE} COMPILE_DEFINITIONS RUNTIME_IMAGE_PATH="${RUNTIME_IMAGE}")

file(GLOB PAGE_FILES CONFIGURE_DEPENDS src/render/export/html/*.html src/render/export/html/*.css src/render/export/html/*.js)
set_source_files_properties(src/render/export/html/assets.S PROPERTIES OBJECT_DEPENDS "${PAGE_FILES}")

# The names of system calls, as the initialisers of an array.
find_file(SYSCALL_HEADER asm/unistd_64.h)
if(NOT SYSCALL_HEADER)
	message(FATAL_ERROR "asm/unistd_64.h is missing; install the kernel's headers (linux-libc-dev)")
endif()
file(STRINGS ${SYSCALL_HEADER} SYSCALLS REGEX "^#define __NR_[a-z0-9_]+ [0-9]+$")
list(TRANSFORM SYSCALLS REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "[\\2] = \"\\1\",\n")
string(JOIN "" SYSCALLS ${SYSCALLS})
file(GENERATE OUTPUT ${CMAKE_BINARY_DIR}/generated/syscall_names.inc CONTENT "${SYSCALLS}")
set_source_files_properties(src/base/syscall_names.c PROPERTIES
	INCLUDE_DIRECTORIES ${CMAKE_BINARY_DIR}/generated)

# Everything from here on runs outside the traced program.
add_library(hosted INTERFACE)
target_include_directories(hosted INTERFACE include src integrations)
target_compile_definitions(hosted INTERFACE _GNU_SOURCE)
if(PTSIGHT_SANITIZE)
	# A report needs only the lines, and the rest is slow to make.
	target_compile_options(hosted INTERFACE -fsanitize=address,undefined -fno-sanitize-recover=all -g1)
	target_link_options(hosted INTERFACE -fsanitize=address,undefined)
endif()
if(PTSIGHT_FUZZ)
	target_compile_options(hosted INTERFACE -fsanitize=fuzzer-no-link -O1 -gline-tables-only)
	target_link_options(hosted INTERFACE -fsanitize=fuzzer-no-link)
endif()

file(GLOB_RECURSE LIBRARY_SOURCES CONFIGURE_DEPENDS src/*.c src/*.S)
file(GLOB_RECURSE COMMAND_SOURCES CONFIGURE_DEPENDS src/cli/*.c)
list(REMOVE_ITEM LIBRARY_SOURCES ${COMMAND_SOURCES})

add_library(libptsight STATIC ${LIBRARY_SOURCES})
# Its objects serve the shared library too. Without interposition they are as fast as a program's.
set_target_properties(libptsight PROPERTIES OUTPUT_NAME ptsight POSITION_INDEPENDENT_CODE ON)
target_compile_options(libptsight PRIVATE ${WARNINGS} -fno-semantic-interposition)
target_compile_definitions(libptsight PRIVATE PTSIGHT_VERSION="${PROJECT_VERSION}")
target_link_libraries(libptsight PUBLIC hosted pthread dw elf iberty z zstd jansson Zydis sqlite3
	${CMAKE_DL_LIBS})

# A few compares predict better than one indirect jump: 5 to 15% on the benchmarks.
set_source_files_properties(src/walk/fast_walk.c PROPERTIES COMPILE_OPTIONS -fno-jump-tables)

# Makes libptsight.so in FOLDER: the objects with the public API, any further sources, and what those
# need from the archive. LLDB's script goes beside it.
function(add_shared_library name folder)
	set(exports ${PROJECT_SOURCE_DIR}/src/libptsight.map)
	add_library(${name} SHARED ${ARGN}
		"$<FILTER:$<TARGET_OBJECTS:libptsight>,INCLUDE,/src/((api|debug/tracer)/[^/]*|base/version[^/]*)$>")
	target_compile_options(${name} PRIVATE ${WARNINGS})
	target_link_libraries(${name} PRIVATE libptsight)
	target_link_options(${name} PRIVATE LINKER:--version-script=${exports},--as-needed)
	set_target_properties(${name} PROPERTIES OUTPUT_NAME ptsight LINKER_LANGUAGE C
		SOVERSION 0 VERSION ${PROJECT_VERSION}
		LIBRARY_OUTPUT_DIRECTORY ${folder} LINK_DEPENDS ${exports})
	configure_file(${PROJECT_SOURCE_DIR}/integrations/lldb/processor_trace.py
		${folder}/processor_trace.py COPYONLY)
endfunction()
add_shared_library(libptsight_shared ${CMAKE_BINARY_DIR})
configure_file(integrations/lldb/ptsight_debug.py ${CMAKE_BINARY_DIR}/ COPYONLY)

# QEMU loads the plugin, so it cannot have the sanitizers.
add_library(ptsight-qemu MODULE integrations/qemu/plugin.c integrations/qemu/memory.c
	integrations/qemu/output.c)
target_include_directories(ptsight-qemu PRIVATE include src)
target_compile_definitions(ptsight-qemu PRIVATE _GNU_SOURCE)
target_compile_options(ptsight-qemu PRIVATE ${WARNINGS} -fvisibility=hidden)
configure_file(integrations/qemu/init qemu/init COPYONLY)

# The kernel module is built for the guest's kernel, so its sources go beside the command.
file(GLOB_RECURSE MODULE_SOURCES CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/integrations
	integrations/kernel/*)
foreach(name ${MODULE_SOURCES})
	configure_file(integrations/${name} ${name} COPYONLY)
endforeach()
set(MODULE_HEADERS include/ptsight/tracepoint_format.h include/ptsight/tracepoint_kernel.h)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/kernel/ptsight)
foreach(name ${MODULE_HEADERS})
	configure_file(${name} kernel/ptsight COPYONLY)
endforeach()

# The commands' tables also serve the step that writes the manual.
list(FILTER COMMAND_SOURCES EXCLUDE REGEX /main.c$)
add_library(commands OBJECT ${COMMAND_SOURCES})
target_compile_options(commands PUBLIC ${WARNINGS})
target_compile_definitions(commands PRIVATE NCURSES_WIDECHAR=1 NCURSES_NOMACROS)
target_link_libraries(commands PUBLIC libptsight ncursesw tinfo util)

add_executable(ptsight src/cli/main.c)
target_link_libraries(ptsight PRIVATE commands)

add_executable(wordcount examples/wordcount.c)
target_compile_options(wordcount PRIVATE ${WARNINGS} -fno-inline)

add_executable(crash examples/crash.c)
target_compile_options(crash PRIVATE ${WARNINGS} -O0 -fno-stack-protector -U_FORTIFY_SOURCE)
target_link_options(crash PRIVATE -z now)

# Programs that know only the public headers and the shared library.
function(add_library_user name)
	add_executable(${name} ${ARGN})
	target_compile_options(${name} PRIVATE ${WARNINGS})
	target_link_libraries(${name} PRIVATE hosted libptsight_shared)
endfunction()
foreach(name library_profile library_events library_log)
	add_library_user(${name} examples/${name}.c)
endforeach()

include(cmake/install.cmake)
include(cmake/package.cmake)

if(PTSIGHT_TESTS)
	enable_testing()
	add_subdirectory(tests)
endif()
if(PTSIGHT_TESTS OR PTSIGHT_FUZZ)
	add_subdirectory(tests/fuzz)
endif()
