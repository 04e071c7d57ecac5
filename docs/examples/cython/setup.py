from Cython.Build import cythonize
from setuptools import Extension, setup

import dpp_ext

include = [dpp_ext.get_include()]
extension = Extension("simulation", ["simulation.pyx"], include_dirs=include)
setup(name="simulation", ext_modules=cythonize(extension, include_path=include))
