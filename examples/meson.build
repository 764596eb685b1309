executable('demo', 'demo.c', c_args: ['-O2', '-fomit-frame-pointer'], override_options: ['b_sanitize=none'])
