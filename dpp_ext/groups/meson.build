py.install_sources('__init__.py', 'normalisers.pyi', 'hashing.pyi', subdir: 'dpp_ext/groups')

variants = []
foreach name, options : simd_variants
  variants += static_library('normalisers_' + name, 'normalisers_simd.pyx', kwargs: options)
endforeach
py.extension_module(
  'normalisers', 'normalisers.pyx', link_with: variants, install: true, subdir: 'dpp_ext/groups',
)
py.extension_module('hashing', 'hashing.pyx', install: true, subdir: 'dpp_ext/groups')
