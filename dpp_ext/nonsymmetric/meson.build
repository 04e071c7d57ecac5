py.install_sources(
  '__init__.py', 'blocks.pyi', 'draws.pyi', 'normalisers.pyi', subdir: 'dpp_ext/nonsymmetric',
)

variants = []
foreach name, options : simd_variants
  variants += static_library('blocks_' + name, 'blocks_simd.pyx', kwargs: options)
endforeach
py.extension_module(
  'blocks', 'blocks.pyx', link_with: variants, install: true, subdir: 'dpp_ext/nonsymmetric',
)

foreach module : ['draws', 'normalisers']
  py.extension_module(
    module, module + '.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/nonsymmetric',
  )
endforeach
