# The Debian package. dpkg-shlibdeps works out its Depends from the libraries that are linked.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The ptsight authors" CACHE STRING "The Maintainer of the package")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "exact control-flow tracer")
set(CPACK_PACKAGE_DESCRIPTION
"While an unmodified program runs, ptsight shows which functions run, how often,
at what cost and who calls them. It counts every instruction, and needs no
rebuild, no root and no Intel PT. The package has the command, the library and
its headers, and the support for LLDB, QEMU, gem5 and Slurm.")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "lldb-19 | gdb")
set(suggested bash-completion libdebuginfod1 "gcc | c-compiler" libc6-dev pkg-config qemu-user
	qemu-system-x86 "busybox-static | busybox" make linux-headers-amd64)
list(JOIN suggested ", " CPACK_DEBIAN_PACKAGE_SUGGESTS)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
