daemon_test_sources += files('test-access.c')
daemon_test_sources += files('test-named-ranges.c')
