py.install_sources('__init__.py', subdir: 'dpp_ext/batch')
