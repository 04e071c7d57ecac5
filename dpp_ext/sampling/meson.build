py.install_sources('__init__.py', 'completion.pyi', 'greedy.pyi', subdir: 'dpp_ext/sampling')

foreach module : ['completion', 'greedy', 'projection', 'sequential']
  libs = []
  foreach name, options : simd_variants
    libs += static_library(module + '_' + name, module + '_simd.pyx', kwargs: options)
  endforeach
  py.extension_module(
    module, module + '.pyx',
    link_with: libs, dependencies: numpy, install: true, subdir: 'dpp_ext/sampling',
  )
endforeach

foreach module : ['counts', 'drawing', 'samplers']
  py.install_sources(module + '.pyi', subdir: 'dpp_ext/sampling')
  py.extension_module(
    module, module + '.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/sampling',
  )
endforeach
