wraps = []
foreach name : ['malloc', 'calloc', 'realloc', 'reallocarray', 'aligned_alloc', 'vasprintf', 'pthread_create',
                'arena_allocate', 'arena_copy']
  wraps += '-Wl,--wrap=' + name
endforeach

executable('ckptfs', 'failing.c',
  objects: ckptfs.extract_all_objects(recursive: false),
  dependencies: [core_dep, fuse_dep],
  link_args: wraps,
)
