project('profd', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'buildtype=debugoptimized', 'warning_level=2', 'b_pie=true',
                    'prefix=/usr', 'sysconfdir=/etc', 'localstatedir=/var'],
)

cc = meson.get_compiler('c')
helper_dir = get_option('prefix') / get_option('libexecdir') / 'profd'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DPROFD_VERSION="@0@"'.format(meson.project_version()),
  '-DPROFD_HELPER_DIR="@0@"'.format(helper_dir),
  cc.get_supported_arguments(
    '-Wformat=2', '-Wimplicit-fallthrough', '-Wlogical-op', '-Wmissing-prototypes', '-Wshadow',
    '-Wstrict-prototypes', '-Wundef', '-Wvla', '-Wwrite-strings', '-Wno-unused-parameter',
    '-fstack-protector-strong', '-fstack-clash-protection',
  ),
  language: 'c',
)
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

# Every include is spelled from the top of the tree, so that the layering shows.
top_include = include_directories('.')

subdir('base')
subdir('proto')
subdir('daemon')
subdir('client')
subdir('examples')
subdir('man')
subdir('units')
if get_option('tests').allowed()
  subdir('tests')
endif
if get_option('fuzz')
  subdir('tests/fuzz')
endif
