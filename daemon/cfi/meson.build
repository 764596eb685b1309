cfi_deps = [base_dep, dwarf_h_dep, dependency('libelf')]
libcfi = static_library('cfi',
  'arch-@0@.c'.format(host_machine.cpu_family()), 'builder.c', 'cfi.c', 'entries.c', 'program.c',
  dependencies: cfi_deps,
)
cfi_dep = declare_dependency(link_with: libcfi, dependencies: cfi_deps)
