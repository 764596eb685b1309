# What the daemon and its helper programs share.
libchannel = static_library('channel', 'channel.c', dependencies: base_dep)
channel_dep = declare_dependency(link_with: libchannel, dependencies: base_dep)
