unit_sources += files('peer.c', 'test-channel.c')
unit_deps += channel_dep
