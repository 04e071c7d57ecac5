py.install_sources(
  '__init__.py', 'circles.pyi', 'ensembles.pyi', 'matrix_sums.pyi', 'misfit.pyi', 'polar.pyi',
  subdir: 'dpp_ext/low_rank',
)

foreach module : ['ensembles', 'misfit']
  variants = []
  foreach name, options : simd_variants
    variants += static_library(module + '_' + name, module + '_simd.pyx', kwargs: options)
  endforeach
  py.extension_module(
    module, module + '.pyx', link_with: variants, install: true, subdir: 'dpp_ext/low_rank',
  )
endforeach

foreach module : ['circles', 'matrix_sums', 'polar']
  py.extension_module(module, module + '.pyx', install: true, subdir: 'dpp_ext/low_rank')
endforeach
