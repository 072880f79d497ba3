core_sources += files(
  'documents.c',
  'file.c',
  'index_json.c',
  'index_text.c',
  'segments.c',
  'stream.c',
  'view.c',
)
