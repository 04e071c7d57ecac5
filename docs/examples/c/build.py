"""Compiles survey.c against the Python that runs this script. Arguments go to the compiler."""

import os
import shlex
import subprocess
import sys
import sysconfig

import dpp_ext

setting = sysconfig.get_config_var
command = [
    *shlex.split(os.environ.get("CC", "cc")),
    *("-O2", "survey.c", "-o", "survey", *sys.argv[1:]),
    f"-I{dpp_ext.get_include()}",
    f"-I{sysconfig.get_path('include')}",
    f"-L{setting('LIBDIR')}",
    f"-L{setting('LIBPL')}",
    f"-Wl,-rpath,{setting('LIBDIR')}",
    f"-lpython{setting('LDVERSION')}",
    *shlex.split(f"{setting('LIBS')} {setting('SYSLIBS')}"),
    # Where libpython is static, extension modules find its symbols in the program.
    "-rdynamic",
]
subprocess.run(command, check=True)
