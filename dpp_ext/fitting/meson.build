py.install_sources(
  '__init__.py', 'ascent.pyi', 'fitter.pyi', 'spectrum.pyi', 'threaded_packs.pyi',
  'threaded_sums.pyi',
  subdir: 'dpp_ext/fitting',
)

modules = [
  'ascent', 'conditions', 'coordinates', 'factor', 'finish', 'fitter', 'lbfgs', 'maxima',
  'maximise', 'moments', 'moves', 'newton', 'proposals', 'search', 'shrinkage', 'spectrum',
  'starts', 'threaded_packs', 'threaded_sums', 'trust_region',
]
foreach module : modules
  py.extension_module(
    module, module + '.pyx', dependencies: numpy, install: true, subdir: 'dpp_ext/fitting',
  )
endforeach

variants = []
foreach name, options : simd_variants
  single = options + {'c_args': options['c_args'] + ['-DDPP_SINGLE']}
  variants += static_library('packs_' + name, 'packs_simd.pyx', kwargs: single)
endforeach
py.extension_module(
  'packs', 'packs.pyx', link_with: variants, install: true, subdir: 'dpp_ext/fitting',
)
