unit_sources += files('test-expression.c', 'test-key-index.c', 'test-live.c', 'self.c', 'test-table.c', 'test-walk.c')
unit_sources += files('test-step-@0@.c'.format(host_machine.cpu_family()))
unit_deps += [unwind_dep, cfi_dep, cc.find_library('dl')]

# One library, built in each of the ways that give the unwinder different things to go by.
no_cfi = ['-fno-asynchronous-unwind-tables', '-fno-unwind-tables', '-g0', '-DWITHOUT_CFI']
subjects = {
  'plain': [['-fomit-frame-pointer'], []],
  'frame-pointer': [['-fno-omit-frame-pointer'], []],
  'lld': [['-fomit-frame-pointer'], ['-fuse-ld=lld']],
  'no-header': [['-fomit-frame-pointer'], ['-Wl,--no-eh-frame-hdr']],
  'debug-frame': [['-fomit-frame-pointer', '-fno-asynchronous-unwind-tables', '-g'], ['-gz']],
  'no-cfi': [no_cfi + '-fno-omit-frame-pointer', []],
  'no-cfi-stripped': [no_cfi + '-fno-omit-frame-pointer', ['-s']],
  'no-cfi-unoptimized': [no_cfi + '-O0', ['-s']],
  'nothing': [no_cfi + '-fomit-frame-pointer', ['-s']],
}
if host_machine.cpu_family() == 'aarch64'
  subjects += {
    'signed': [['-mbranch-protection=pac-ret+leaf+b-key'], []],
    'signed-no-cfi': [no_cfi + '-mbranch-protection=standard', ['-s']],
  }
endif
foreach name, flags : subjects
  unit_data += custom_target('subject-' + name,
    input: 'subject.c',
    output: 'subject-@0@.so'.format(name),
    command: [cc.cmd_array(), '-O2', '-shared', '-fPIC', '-Wl,-z,lazy', flags, '@INPUT@', '-o', '@OUTPUT@'],
  )
endforeach
unit_deps += declare_dependency(compile_args: '-DSUBJECT_DIR="@0@"'.format(meson.current_build_dir()))
