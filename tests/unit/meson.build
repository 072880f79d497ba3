foreach name : [
  'cache',
  'tensors',
  'text',
]
  test(name,
    executable('test_' + name, 'test_@0@.c'.format(name),
      include_directories: test_include,
      dependencies: [core_dep, cmocka],
    ),
    suite: 'unit',
    timeout: 600,
  )
endforeach
