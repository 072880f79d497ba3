project('ckptfs', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'buildtype=debugoptimized', 'warning_level=2'],
)

cc = meson.get_compiler('c')
assert(host_machine.endian() == 'little' and cc.sizeof('void *') == 8,
  'ckptfs needs a 64-bit little-endian CPU')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DCKPTFS_VERSION="@0@"'.format(meson.project_version()),
  # A fused multiply-add rounds once where ggml and PyTorch round twice.
  '-ffp-contract=off',
  '-Wshadow', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2',
  language: 'c',
)

subdir('src')
fuse_dep = dependency('fuse3', version: '>=3.10')
ckptfs = executable('ckptfs', program_sources,
  dependencies: [core_dep, fuse_dep],
  install: true,
)
subdir('scripts/system')
if get_option('tests')
  subdir('tests')
  subdir('scripts/benchmarks')
endif
