core_sources += files(
  'audit.c',
  'compare.c',
  'diff.c',
  'extremes.c',
  'statistics.c',
  'sweep.c',
  'unread.c',
)
