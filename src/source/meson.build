core_sources += files(
  'access.c',
  'inflate.c',
  'inflater.c',
  'mapping.c',
  'member.c',
  'restart.c',
  'source.c',
  'zip.c',
)
