py.install_sources('__init__.py', 'py.typed', 'watch.pyi', subdir: 'dpp_ext')
py.extension_module('watch', 'watch.pyx', install: true, subdir: 'dpp_ext')

subdir('simd')
subdir('linalg')
subdir('likelihood')
subdir('fitting')
subdir('sampling')
subdir('text')
