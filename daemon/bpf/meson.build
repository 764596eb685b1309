bpf_arch = {'x86_64': 'x86', 'aarch64': 'arm64'}[host_machine.cpu_family()]
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
arch_include_dir = meson.get_external_property('sys_root', '/') / 'usr/include' / multiarch

bpf_object = custom_target('sampler.bpf.o',
  input: 'sampler.bpf.c',
  output: 'sampler.bpf.o',
  depfile: 'sampler.bpf.d',
  command: [
    find_program('clang', native: true), '-target', 'bpf', '-std=gnu11', '-O2', '-g',
    '-Wall', '-Wextra', '-Wno-unused-parameter', get_option('werror') ? ['-Werror'] : [],
    '-D__TARGET_ARCH_' + bpf_arch, '-I' + meson.project_source_root(), '-idirafter', arch_include_dir,
    '-ffile-prefix-map=' + meson.project_source_root() + '/=', '-fdebug-compilation-dir=.',
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

# Linking drops the DWARF, and keeps the BTF that the loader needs.
bpftool = find_program('bpftool', dirs: ['/usr/sbin'], native: true)
bpf_linked = custom_target('sampler.o',
  input: bpf_object,
  output: 'sampler.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)
bpf_skeleton = custom_target('sampler.skel.h',
  input: bpf_linked,
  output: 'sampler.skel.h',
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'sampler'],
  capture: true,
)

libbpf_dep = dependency('libbpf', version: '>= 1.0')
bpf_dep = declare_dependency(
  link_with: static_library('bpf-program', 'program.c', bpf_skeleton, dependencies: [base_dep, libbpf_dep]),
  dependencies: libbpf_dep,
)
