src_include = include_directories('.')
libm = cc.find_library('m')

subdir('convert')

# In layers: a folder includes only from those before it.
core_sources = []
subdir('base')
subdir('source')
subdir('tensor')
subdir('formats')
subdir('schemes')
subdir('checkpoint')
subdir('analysis')
subdir('views')
subdir('tree')

core_needs = [
  convert_dep,
  dependency('jansson', version: '>=2.14'),
  dependency('libxxhash', version: '>=0.8'),
  dependency('threads'),
  dependency('zlib'),
]
core_dep = declare_dependency(
  link_with: static_library('core', core_sources, dependencies: core_needs),
  dependencies: core_needs,
)

program_sources = []
subdir('fuse')
subdir('cli')
