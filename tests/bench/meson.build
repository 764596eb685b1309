# The benchmarks are in Python; these are the programs that they run.
executable('stolen', 'stolen.c', dependencies: base_dep)
