program_sources += files(
  'arguments.c',
  'cat.c',
  'copy.c',
  'main.c',
  'progress.c',
)
