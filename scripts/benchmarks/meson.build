executable('idle_daemon', 'idle_daemon.c', include_directories: src_include, dependencies: fuse_dep)
