subdir('kernels')
