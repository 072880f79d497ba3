core_sources += files(
  'cache.c',
  'error.c',
  'json.c',
  'json_span.c',
  'log.c',
  'memory.c',
  'pool.c',
  'text.c',
)
