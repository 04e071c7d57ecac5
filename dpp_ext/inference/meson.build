py.install_sources('__init__.py', 'covariance.pyi', 'region.pyi', subdir: 'dpp_ext/inference')

foreach module : ['covariance', 'profile', 'region']
  py.extension_module(
    module, module + '.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/inference',
  )
endforeach
