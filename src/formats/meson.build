core_sources += files(
  'extents.c',
  'format.c',
  'gguf/big_endian.c',
  'gguf/gguf.c',
  'gguf/header.c',
  'gguf/ollama.c',
  'gguf/tensors.c',
  'safetensors.c',
)
