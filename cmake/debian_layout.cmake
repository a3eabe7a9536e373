# CPack runs this on the staged files, to put them as Debian has them under /usr.
set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)

file(RENAME ${usr}/share/zsh/site-functions ${usr}/share/zsh/vendor-completions)
configure_file(${usr}/share/doc/ptsight/LICENSE ${usr}/share/doc/ptsight/copyright COPYONLY)
file(GLOB pages ${usr}/share/man/man1/*.1)
execute_process(COMMAND gzip -9n ${pages} COMMAND_ERROR_IS_FATAL ANY)

# Whatever the builder's umask, everybody can read all.
execute_process(COMMAND chmod -R u=rwX,go=rX ${usr} COMMAND_ERROR_IS_FATAL ANY)
