py.install_sources('__init__.py', 'cpu.pyi', subdir: 'dpp_ext/simd')
py.extension_module('cpu', 'cpu.pyx', install: true, subdir: 'dpp_ext/simd')

# A `*_simd.pyx` file is compiled once for each entry, into the one module that calls it.
# See variants.h.
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-DDPP_VARIANT=1', '-mavx2', '-mfma'],
    'avx512': ['-DDPP_VARIANT=2', '-mavx512f', '-mavx512dq', '-mavx2', '-mfma'],
  }
  # For tests on a CPU without AVX-512: its eight lanes, in pairs of AVX2 registers.
  if '-DDPP_EMULATE_AVX512' in get_option('c_args')
    instruction_sets += {'avx512': ['-DDPP_VARIANT=2', '-Wno-psabi', '-mavx2', '-mfma']}
  endif
endif

# gcc stops unrolling loops of constant length well before it stops paying, and turns short loops
# into calls of memcpy.
unrolling = []
if meson.get_compiler('c').get_id() == 'gcc'
  unrolling = ['--param=max-completely-peeled-insns=900', '-fno-tree-loop-distribute-patterns']
endif

simd_variants = {}
foreach name, flags : instruction_sets
  simd_variants += {name: {
    'c_args': flags + unrolling + ['-ffp-contract=fast', '-Dfill_kernels=fill_kernels_' + name],
    'cython_args': ['--module-name', 'kernels_' + name],
    'dependencies': [py.dependency(), numpy],
    'gnu_symbol_visibility': 'hidden',
    'pic': true,
  }}
endforeach
