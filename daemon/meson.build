subdir('helper')
subdir('unwind')
subdir('worker')
