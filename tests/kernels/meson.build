cmocka = dependency('cmocka')
test_include = include_directories('..')

# These link only src/convert, so they also run under an emulator for the levels that this CPU lacks.
foreach name : [
  'casts',
  'decoders',
  'digits',
  'encoders',
  'layout',
  'measures',
]
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      include_directories: test_include,
      dependencies: [convert_dep, cmocka],
    ),
    suite: 'kernels',
    timeout: 600,
  )
endforeach
