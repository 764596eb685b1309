unit_sources += files('test-cfi.c', 'test-infer.c')
unit_deps += [cfi_dep, unwind_dep, dependency('libdw')]
