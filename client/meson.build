client_deps = [proto_dep, channel_dep, dependency('libelf'), dependency('dl')]
client_deps += dependency('ncursesw', include_type: 'system')
client_deps += [dependency('libprotobuf-c', include_type: 'system'), dependency('zlib')]
# These are loaded when a verb needs them: see library.h.
foreach name : ['capstone', 'libcurl', 'libdebuginfod']
  client_deps += dependency(name, include_type: 'system').partial_dependency(compile_args: true, includes: true)
endforeach
client_deps += cc.find_library('m')

subdir('format')

libclient = static_library('client',
  'child.c', 'connection.c', 'delivery.c', 'help.c', 'input.c', 'last.c', 'library.c', 'options.c', 'output.c',
  'private-daemon.c', 'session.c', 'suggest.c', 'terminal.c', 'verb.c',
  'moment.c', 'recall.c', 'span.c',
  'binary/debuginfod.c',
  'binary/elf-file.c',
  'binary/finder.c',
  'binary/naming.c',
  'binary/worker.c',
  'completion/candidates.c',
  'completion/complete.c',
  'format/calls.c',
  'format/chart.c',
  'format/coverage.c',
  'format/diagnosis.c',
  'format/diff.c',
  'format/diff-text.c',
  'format/filter.c',
  'format/flamegraph.c',
  'format/flamegraph-tree.c',
  embedded.process('format/flamegraph/chart.js', 'format/flamegraph/page.css', 'format/flamegraph/page.html',
                   'format/flamegraph/page.js', 'format/flamegraph/tree.js'),
  'format/folded.c',
  'format/folded-read.c',
  'format/format.c',
  'format/gzip.c',
  'format/human.c',
  'format/json.c',
  'format/metrics.c',
  'format/perf-script.c',
  'format/playback.c',
  'format/pprof.c', 'format/pprof-read.c', pprof_messages,
  'format/read.c',
  'format/report.c',
  'format/runtimes.c',
  'format/report-lines.c',
  'format/report-tree.c',
  'format/speedscope.c',
  'format/view.c',
  'push/backend.c',
  'push/credentials.c',
  'push/grpc-web.c',
  'push/http.c',
  'push/labels.c',
  'push/ledger.c',
  'push/pusher.c',
  'push/request.c',
  'push/series.c',
  'top/board.c',
  'top/keys.c',
  'top/layout.c',
  'top/mark.c',
  'top/page.c',
  'top/screen.c',
  'top/table.c',
  'verb/archive.c',
  'verb/diff.c',
  'verb/dump.c',
  'verb/history.c',
  'verb/list.c',
  'verb/push.c',
  'verb/record.c',
  'verb/report.c',
  'verb/start.c',
  'verb/status.c',
  'verb/stop.c',
  'verb/top.c',
  'verb/verify.c',
  'verify/arch-arm64.c',
  'verify/arch-x86_64.c',
  'verify/code.c',
  'verify/decoder.c',
  'verify/edges.c',
  'verify/layout.c',
  'verify/reach.c',
  c_args: '-DPROFD_SBIN_DIR="@0@"'.format(get_option('prefix') / get_option('sbindir')),
  dependencies: client_deps,
)
client_dep = declare_dependency(link_with: libclient, dependencies: client_deps)

profctl = executable('profctl', 'main.c', dependencies: client_dep, install: true)

# Debian's zsh looks in vendor-completions under /usr, and in site-functions under /usr/local.
zsh_dir = get_option('prefix') == '/usr' ? 'zsh/vendor-completions' : 'zsh/site-functions'
configure_file(input: 'completion/bash.sh', output: 'profctl.bash', copy: true,
  install_dir: get_option('datadir') / 'bash-completion/completions')
configure_file(input: 'completion/zsh.zsh', output: '_profctl', copy: true,
  install_dir: get_option('datadir') / zsh_dir)
