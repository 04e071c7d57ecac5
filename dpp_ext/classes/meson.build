py.install_sources('__init__.py', 'memberships.pyi', subdir: 'dpp_ext/classes')

variants = []
foreach name, options : simd_variants
  variants += static_library('memberships_' + name, 'memberships_simd.pyx', kwargs: options)
endforeach
py.extension_module(
  'memberships', 'memberships.pyx', link_with: variants, install: true, subdir: 'dpp_ext/classes',
)
