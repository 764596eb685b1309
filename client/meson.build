libclient = static_library('client',
  'child.c', 'connection.c', 'delivery.c', 'help.c', 'last.c', 'options.c', 'output.c', 'private-daemon.c',
  'session.c', 'terminal.c', 'verb.c',
  'format/diagnosis.c',
  'format/folded.c',
  'format/format.c',
  'format/human.c',
  'format/json.c',
  'format/report.c',
  'format/report-tree.c',
  'format/view.c',
  'verb/dump.c',
  'verb/list.c',
  'verb/record.c',
  'verb/report.c',
  'verb/start.c',
  'verb/status.c',
  'verb/stop.c',
  c_args: '-DPROFD_SBIN_DIR="@0@"'.format(get_option('prefix') / get_option('sbindir')),
  dependencies: proto_dep,
)
client_dep = declare_dependency(link_with: libclient, dependencies: proto_dep)

profctl = executable('profctl', 'main.c', dependencies: client_dep, install: true)
