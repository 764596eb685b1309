daemon_test_sources += files('test-module.c')
