daemon_test_sources += files('test-kernel-answers.c', 'test-module.c')
