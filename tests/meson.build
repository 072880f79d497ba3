subdir('kernels')
subdir('fuzz')
