core_sources += files(
  'inflate.c',
  'inflater.c',
  'mapping.c',
  'member.c',
  'restart.c',
  'source.c',
  'zip.c',
)
