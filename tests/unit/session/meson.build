daemon_test_sources += files('test-access.c')
