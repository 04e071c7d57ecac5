py.install_sources(
  '__init__.py', 'dense.pyi', 'decompositions.pyi', 'symmetric.pyi', subdir: 'dpp_ext/linalg',
)

variants = []
foreach name, options : simd_variants
  variants += static_library('dense_' + name, 'dense_simd.pyx', kwargs: options)
endforeach
py.extension_module(
  'dense', 'dense.pyx', link_with: variants, install: true, subdir: 'dpp_ext/linalg',
)

foreach module : ['eigen', 'decompositions', 'symmetric']
  py.extension_module(
    module, module + '.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/linalg',
  )
endforeach
