# Each of these is compiled once per SIMD level.
kernel_sources = files(
  'casts.c',
  'decode_iq.c',
  'decode_k.c',
  'decode_linear.c',
  'decode_nonlinear.c',
  'fill.c',
  'layout.c',
)
