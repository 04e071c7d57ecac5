py.install_sources('__init__.py', 'tables.pyi', subdir: 'dpp_ext/batch')

variants = []
foreach name, options : simd_variants
  variants += static_library('climbs_' + name, 'climbs_simd.pyx', kwargs: options)
endforeach
py.extension_module(
  'tables', 'tables.pyx', link_with: variants, install: true, subdir: 'dpp_ext/batch',
)
