# These are the only Cython declarations and the only header that are installed.
py.install_sources('../__init__.pxd', subdir: 'dpp_ext')
py.install_sources(
  '__init__.py', 'foreign.py', 'table.pyi', 'dppfit.h', 'kernels.pxd', 'types.pxd',
  subdir: 'dpp_ext/embedding',
)

py.extension_module(
  'kernels', 'kernels.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/embedding',
)
py.extension_module(
  'table', 'table.pyx',
  c_args: '-Werror=incompatible-pointer-types', install: true, subdir: 'dpp_ext/embedding',
)
