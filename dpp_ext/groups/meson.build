py.install_sources(
  '__init__.py', 'hashing.pyi', 'normalisers.pyi', 'steps.pyi', subdir: 'dpp_ext/groups',
)

variants = []
foreach name, options : simd_variants
  variants += static_library('normalisers_' + name, 'normalisers_simd.pyx', kwargs: options)
endforeach
py.extension_module(
  'normalisers', 'normalisers.pyx', link_with: variants, install: true, subdir: 'dpp_ext/groups',
)

foreach module : ['hashing', 'steps']
  py.extension_module(module, module + '.pyx', install: true, subdir: 'dpp_ext/groups')
endforeach
