src_include = include_directories('.')
libm = cc.find_library('m')

subdir('convert')
