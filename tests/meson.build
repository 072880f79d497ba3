subdir('kernels')
subdir('fuzz')
subdir('unit')
subdir('failing')
