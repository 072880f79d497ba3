core_sources += files(
  'checkpoint.c',
  'folder.c',
  'fuse_layers.c',
  'key.c',
  'load.c',
  'shard_index.c',
)
