scdoc = find_program('scdoc', required: get_option('man'), native: true)
if not scdoc.found()
  subdir_done()
endif

pages = [
  'profctl.1',
  'profd.8',
  'profd-push.8',
  'profd.conf.5',
  'profd-history.5',
  'profd-profile.5',
  'profd-protocol.7',
]

foreach page : pages
  custom_target(page,
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[-1],
  )
endforeach
