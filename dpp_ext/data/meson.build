py.install_sources('__init__.py', subdir: 'dpp_ext/data')

foreach module : ['labels', 'merge', 'packed']
  py.install_sources(module + '.pyi', subdir: 'dpp_ext/data')
  py.extension_module(module, module + '.pyx', install: true, subdir: 'dpp_ext/data')
endforeach
