project(
  'dppfit', 'c', 'cython',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
numpy = dependency('numpy')

# The integer of SciPy's LAPACK, which may have 64 bits. SciPy declares it from 1.18 on.
configure_file(output: 'blas_integer.pxd', capture: true, command: [py, '-c', '''
from importlib.resources import files
declared = "blas_int" in files("scipy").joinpath("linalg/cython_blas.pxd").read_text()
print("from scipy.linalg.cython_blas cimport blas_int" if declared else "ctypedef int blas_int")
'''])

checked = get_option('b_sanitize') not in ['none', '']
add_project_arguments(
  '-X', 'boundscheck=@0@'.format(checked ? 'True' : 'False'),
  '-X', 'wraparound=False,cdivision=True,initializedcheck=False,auto_pickle=False',
  # A bound Cython function takes any object for `self`, and crashes on a wrong one.
  '-X', 'binding=False',
  '-I', meson.project_source_root(), '-I', meson.project_build_root(),
  '--shared', 'dpp_ext._cython_runtime',
  language: 'cython',
)
add_project_arguments(
  '-fno-strict-aliasing', '-fno-math-errno',
  '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
  '-I' + meson.project_source_root(),
  language: 'c',
)

# Cython's memoryview code is most of a small module, so it is compiled once for all of them.
cython_runtime = custom_target(
  output: '_cython_runtime.c',
  command: meson.get_compiler('cython').cmd_array() + [
    '-3', '-X', 'auto_pickle=False', '--generate-shared', '@OUTPUT@',
  ],
)
py.extension_module('_cython_runtime', cython_runtime, install: true, subdir: 'dpp_ext')

subdir('dpp_ext')
install_subdir('src/dppfit', install_dir: py.get_install_dir())
