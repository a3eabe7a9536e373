# The command with the fuzz targets around it. Without libFuzzer it replays inputs.
add_executable(fuzz commands.c confine.c debuggee.c pack.c remote.c targets.c
	"$<FILTER:$<TARGET_OBJECTS:ptsight>,EXCLUDE,/cli/main[.]c>")
target_compile_options(fuzz PRIVATE ${WARNINGS})
target_link_libraries(fuzz PRIVATE $<TARGET_PROPERTY:ptsight,LINK_LIBRARIES>)
if(PTSIGHT_FUZZ)
	target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
else()
	target_sources(fuzz PRIVATE replay.c)
endif()

# Calls of each function that these files stand in for go to its __wrap_ twin.
foreach(source confine.c debuggee.c)
	set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
	file(STRINGS ${source} lines REGEX "^WRAPPED")
	string(REGEX MATCHALL "[a-z_]+" names "${lines}")
	list(TRANSFORM names PREPEND LINKER:--wrap=)
	target_link_options(fuzz PRIVATE ${names})
endforeach()
