# A program of its own: the client and the daemon each have a Connection and their own functions on sessions.
client_tests = executable('client-tests',
  'sketch.c', 'test-delivery.c', 'test-diagnosis.c', 'test-folded.c', 'test-options.c', 'test-report.c',
  'test-view.c',
  dependencies: [client_dep, criterion_dep],
)
test('client', client_tests, timeout: 120)
