core_sources += files(
  'mapping.c',
  'source.c',
)
