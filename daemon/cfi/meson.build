cfi_deps = [base_dep, dwarf_h_dep, dependency('libelf')]
libcfi = static_library('cfi',
  'builder.c', 'cfi.c', 'code-map.c', 'entries.c', 'infer.c', 'program.c', 'trace.c',
  {'x86_64': ['arch-x86_64.c', 'decode-x86_64.c']}[host_machine.cpu_family()],
  dependencies: cfi_deps,
)
cfi_dep = declare_dependency(link_with: libcfi, dependencies: cfi_deps)
