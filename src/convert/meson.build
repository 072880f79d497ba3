subdir('kernels')

level_flags = {'portable': []}
if host_machine.cpu_family() == 'x86_64'
  level_flags += {'avx2': ['-march=x86-64-v3'], 'avx512': ['-march=x86-64-v4']}
elif host_machine.cpu_family() == 'aarch64'
  level_flags += {'neon': []}
endif

level_libs = []
foreach level, flags : level_flags
  level_libs += static_library('kernels_' + level, kernel_sources,
    c_args: flags + ['-DKERNEL_LEVEL=' + level, '-DSIMD_PRIMITIVES="convert/simd/@0@.h"'.format(level)],
    include_directories: src_include,
  )
endforeach

# Needs only libc, so that it can be cross-built and tested under an emulator on its own.
convert_lib = static_library('convert', 'convert.c', 'dtype.c', 'iq_codebooks.c', 'kernels.c', 'reference.c',
  include_directories: src_include,
  link_with: level_libs,
)
convert_dep = declare_dependency(link_with: convert_lib, include_directories: src_include, dependencies: libm)

# For the benchmark, which times the kernels beside libggml's in one process.
shared_module('kernels', link_whole: convert_lib, dependencies: libm, build_by_default: false)
