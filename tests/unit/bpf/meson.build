daemon_test_sources += files('test-program.c')
