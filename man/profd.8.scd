profd(8)

# NAME

profd - sample call stacks for unprivileged clients

# SYNOPSIS

*profd* [*--socket* _PATH_] [*--config* _FILE_] [*--state-dir* _DIR_] [*--check-config*]

# DESCRIPTION

*profd* samples the call stacks of running programs, and hands each caller the
profile of what that caller may see. Clients such as *profctl*(1) reach it on a
Unix socket, to which any user may connect. Programs need neither frame pointers
nor a rebuild, and *kernel.perf_event_paranoid* needs no change.

It runs as root, stays in the foreground, and logs to stderr. It follows the
host's processes and their mappings all the time, but runs a timer only while a
session samples. Daemons with different sockets can run side by side.

It starts two helper programs as needed. *profd-opener* reads _/proc_ and opens
files. *profd-worker* parses them, as *nobody*, without capabilities and under a
seccomp filter. A helper that crashes or hangs costs the frames or names of one
file, and the profile says so.

# OPTIONS

*--socket* _PATH_
	Listen here. Its directory is created, and a socket that nothing listens on
	is replaced.

*--config* _FILE_
	Read the settings from here; see *profd.conf*(5). The file must exist unless
	it is the default one.

*--state-dir* _DIR_
	The state directory. It is created with mode 0700.

*--check-config*
	Check the settings, and exit.

*-h*, *--help*
	Show the options.

*--version*
	Show the version.

# ACCESS

The caller's ids and groups are those that it had when it connected. Each sample
is checked against them, with the task as it was at that instant.

[[ *Caller*
:< *Sees*
|  Any user
:  Tasks whose user and group ids are all the caller's, that are dumpable, and that hold no capabilities
|  The owner of a user namespace
:  Also the tasks in it, if their memory belongs to it too
|  Root, or a member of *AdminGroup*
:  Everything, with kernel addresses

So a target that executes a setuid program is hidden from then on, and the
profile counts its samples as withheld. A caller in another pid or user namespace
than the daemon's is never an admin, and sees only tasks in its container. Callers
who are not admins get the names of kernel functions, but no address or offset.

The bytes of a stack are never stored or sent to a client.

# SAMPLERS

*profctl status* shows which one is in use, and why.

*bpf*
	Copies exactly the live stack, up to 1 MiB, and the task's credentials. It
	needs Linux 5.17 with BTF. It is not chosen on 5.19 to 6.1.35 or on 6.2 to
	6.3.9, where reading a stack from an interrupt can freeze the host.

*perf*
	The fallback. It copies 64 KiB of stack at most. The first samples of a stack
	that has untouched pages are truncated. Credentials are read from _/proc_
	just after a sample, which only admins see if that cannot vouch for them, as
	when the task has exited meanwhile.

# SIGNALS

*SIGTERM*, *SIGINT*
	End all sessions, give the clients that are connected 5 seconds to fetch
	their profiles, and exit. Profiles that nobody fetches are lost.

# EXIT STATUS

0 after a signal, or if *--check-config* finds nothing wrong. Otherwise 1.

# ENVIRONMENT

*PROFD_DEBUG*
	If set, also log debug messages, and libbpf's reasons for not loading the
	sampler.

# FILES

_/run/profd/profd.sock_
	The default socket.

_/etc/profd/profd.conf_
	The default settings file.

_/var/lib/profd_
	The default state directory.

# SEE ALSO

*profctl*(1), *profd.conf*(5), *profd-protocol*(7)
