"""The compiled kernels behind dppfit. `cimport dpp_ext` gives the public ones."""

import os
from pkgutil import extend_path

# In a checkout this folder shadows the installed one, which holds the compiled modules.
# Every subpackage does the same.
__path__ = extend_path(__path__, __name__)


def get_include() -> str:
    """The folder that Cython and C compilers need on their include paths.

    Examples
    --------
    >>> os.path.isfile(os.path.join(get_include(), "dpp_ext", "embedding", "dppfit.h"))
    True
    """
    return os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
