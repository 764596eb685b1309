profd_opener = executable('profd-opener',
  'binary.c', 'file.c', 'identify.c', 'kallsyms.c', 'main.c', 'procfs.c', 'scan.c',
  dependencies: channel_dep,
  install: true,
  install_dir: helper_dir,
)
