py.install_sources(
  '__init__.py', 'covariance.pyi', 'flips.pyi', 'profile.pyi', subdir: 'dpp_ext/inference',
)

foreach module : ['covariance', 'flips', 'profile']
  py.extension_module(
    module, module + '.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/inference',
  )
endforeach
