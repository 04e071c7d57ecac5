py.install_sources(
  '__init__.py', 'derivatives.pyi', 'determinants.pyi', 'features.pyi', 'inverses.pyi',
  'minors.pyi', 'observations.pyi', 'householder.pyi',
  subdir: 'dpp_ext/likelihood',
)

foreach module : ['features', 'lanes', 'minors', 'tree']
  variants = []
  foreach name, options : simd_variants
    variants += static_library(module + '_' + name, module + '_simd.pyx', kwargs: options)
  endforeach
  py.extension_module(
    module, module + '.pyx', link_with: variants, install: true, subdir: 'dpp_ext/likelihood',
  )
endforeach

foreach module : ['derivatives', 'determinants', 'inverses', 'observations', 'householder']
  py.extension_module(module, module + '.pyx', install: true, subdir: 'dpp_ext/likelihood')
endforeach
