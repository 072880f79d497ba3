# Each of these is compiled once per SIMD level.
kernel_sources = files(
  'casts.c',
  'fill.c',
  'layout.c',
)
