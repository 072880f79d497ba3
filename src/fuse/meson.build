program_sources += files(
  'daemon.c',
  'direct_mmap.c',
  'filesystem.c',
  'loop.c',
  'mount.c',
  'readers.c',
  'reading.c',
  'session.c',
  'solo.c',
  'xattr.c',
)
