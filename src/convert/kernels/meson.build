# Each of these is compiled once per SIMD level.
kernel_sources = files(
  'casts.c',
  'decode_iq.c',
  'decode_k.c',
  'decode_linear.c',
  'decode_nonlinear.c',
  'dequantise.c',
  'digits.c',
  'encode_affine.c',
  'encode_legacy.c',
  'encode_scaled.c',
  'fill.c',
  'layout.c',
  'measures.c',
)
