profd_opener = executable('profd-opener',
  'binary.c', 'cgroup.c', 'file.c', 'find.c', 'identify.c', 'kallsyms.c', 'main.c', 'procfs.c', 'scan.c',
  'side-file.c',
  dependencies: [channel_dep, dependency('libcap')],
  install: true,
  install_dir: helper_dir,
)
