subdir('helper')
subdir('unwind')
subdir('cfi')
subdir('worker')
