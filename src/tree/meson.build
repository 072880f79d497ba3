core_sources += files(
  'build.c',
  'walk.c',
)
