core_sources += files(
  'catalog.c',
  'concat.c',
  'gather.c',
  'order.c',
  'paths.c',
  'read.c',
  'shape.c',
  'stored.c',
  'strided.c',
  'zipped.c',
)
