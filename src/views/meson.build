core_sources += files(
  'documents.c',
  'file.c',
  'index_json.c',
  'index_text.c',
  'models/config.c',
  'models/overflow.c',
  'models/safetensors_file.c',
  'models/safetensors_model.c',
  'models/side_files.c',
  'segments.c',
  'stream.c',
  'view.c',
)
