executable('ckptfs', 'counting.c',
  objects: ckptfs.extract_all_objects(recursive: false),
  dependencies: [core_dep, fuse_dep],
  link_args: '-Wl,--wrap=inflate',
)
