py.install_sources(
  '__init__.py', 'alignment.pyi', 'estimator.pyi', 'pairs.pyi', subdir: 'dpp_ext/paper',
)

foreach module : ['alignment', 'estimator', 'pairs', 'unguarded']
  py.extension_module(module, module + '.pyx', install: true, subdir: 'dpp_ext/paper')
endforeach
