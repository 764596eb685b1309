unit_sources += files('test-json.c', 'test-profile.c')
unit_deps += [proto_dep, declare_dependency(compile_args: '-DPROTO_FIXTURES="@0@"'.format(meson.current_source_dir()))]
