py.install_sources('__init__.py', 'packed.pyi', 'labels.pyi', 'split.pyi', subdir: 'dpp_ext/text')
foreach name : ['packed', 'labels', 'split']
  py.extension_module(name, name + '.pyx', install: true, subdir: 'dpp_ext/text')
endforeach
