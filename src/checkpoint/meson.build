core_sources += files(
  'checkpoint.c',
  'folder.c',
  'key.c',
  'load.c',
  'shard_index.c',
)
