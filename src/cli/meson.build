program_sources += files(
  'arguments.c',
  'cat.c',
  'check.c',
  'copy.c',
  'diff.c',
  'export.c',
  'main.c',
  'progress.c',
  'report.c',
)
