# Without libFuzzer there is no main, but the source is still compiled so that it cannot rot.
build_target('fuzz', 'fuzz.c',
  target_type: get_option('fuzzer') ? 'executable' : 'static_library',
  include_directories: test_include,
  dependencies: [core_dep, cmocka],
  link_args: ['-fsanitize=fuzzer'],
)
