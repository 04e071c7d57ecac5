py.install_sources('__init__.py', 'ascent.pyi', 'fitter.pyi', 'threaded_sums.pyi', subdir: 'dpp_ext/fitting')

modules = [
  'ascent', 'conditions', 'coordinates', 'factor', 'finish', 'fitter', 'lbfgs', 'maximise',
  'moments', 'moves', 'newton', 'search', 'shrinkage', 'spectrum', 'threaded_sums', 'trust_region',
]
foreach module : modules
  py.extension_module(
    module, module + '.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/fitting',
  )
endforeach
