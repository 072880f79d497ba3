core_sources += files(
  'format.c',
  'safetensors.c',
)
