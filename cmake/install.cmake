# What is installed, and where. No file names the prefix, so an installed tree can be moved.

file(GLOB MANUAL_SOURCES CONFIGURE_DEPENDS packaging/manual/*.c)
add_executable(write-manual ${MANUAL_SOURCES})
target_link_libraries(write-manual PRIVATE commands)

set(MANUAL ${CMAKE_BINARY_DIR}/manual)
file(GLOB MANUAL_TEMPLATES CONFIGURE_DEPENDS packaging/ptsight.*.in)
add_custom_command(OUTPUT ${MANUAL}.stamp DEPENDS write-manual ${MANUAL_TEMPLATES} VERBATIM
	COMMENT "Writing the man pages and completions"
	COMMAND ${CMAKE_COMMAND} -E remove_directory ${MANUAL}
	COMMAND ${CMAKE_COMMAND} -E make_directory ${MANUAL}
	COMMAND write-manual ${PROJECT_SOURCE_DIR}/packaging ${MANUAL}
	COMMAND ${CMAKE_COMMAND} -E touch ${MANUAL}.stamp)
add_custom_target(manuals ALL DEPENDS ${MANUAL}.stamp)
configure_file(packaging/ptsight-slurm.1.in ptsight-slurm.1 @ONLY)

install(TARGETS ptsight DESTINATION bin)
install(PROGRAMS integrations/slurm/ptsight-slurm DESTINATION bin)

install(TARGETS libptsight_shared DESTINATION lib)
install(DIRECTORY include/ptsight DESTINATION include)
configure_file(src/ptsight.pc.in ptsight.pc @ONLY)
install(FILES ${CMAKE_BINARY_DIR}/ptsight.pc DESTINATION lib/pkgconfig)

# What the build has beside the command. find_own_file() looks for it here.
set(SUPPORT lib/ptsight)
install(TARGETS ptsight-qemu DESTINATION ${SUPPORT})
install(PROGRAMS integrations/qemu/init DESTINATION ${SUPPORT}/qemu)
install(DIRECTORY integrations/kernel DESTINATION ${SUPPORT} PATTERN ".*" EXCLUDE)
install(FILES ${MODULE_HEADERS} DESTINATION ${SUPPORT}/kernel/ptsight)
install(FILES integrations/lldb/processor_trace.py integrations/lldb/ptsight_debug.py
	DESTINATION ${SUPPORT})
set(soname $<TARGET_SONAME_FILE_NAME:libptsight_shared>)
install(CODE "file(CREATE_LINK ../${soname}
	\"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${SUPPORT}/${soname}\" SYMBOLIC)")

install(DIRECTORY integrations/gem5 DESTINATION share/ptsight PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/ptsight)
install(DIRECTORY docs examples DESTINATION share/doc/ptsight)

install(DIRECTORY ${MANUAL}/ DESTINATION share/man/man1 FILES_MATCHING PATTERN *.1)
install(FILES ${CMAKE_BINARY_DIR}/ptsight-slurm.1 DESTINATION share/man/man1)
install(FILES ${MANUAL}/ptsight.bash DESTINATION share/bash-completion/completions RENAME ptsight)
install(FILES ${MANUAL}/ptsight.zsh DESTINATION share/zsh/site-functions RENAME _ptsight)
install(FILES ${MANUAL}/ptsight.fish DESTINATION share/fish/vendor_completions.d)
