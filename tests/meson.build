criterion_dep = dependency('criterion', required: get_option('tests'), include_type: 'system')
if not criterion_dep.found()
  subdir_done()
endif

subdir('unit')
subdir('workloads')
subdir('system')
subdir('bench')
