program_sources += files(
  'arguments.c',
  'cat.c',
  'copy.c',
  'export.c',
  'main.c',
  'progress.c',
)
