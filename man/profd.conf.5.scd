profd.conf(5)

# NAME

profd.conf - settings of profd

# SYNOPSIS

_/etc/profd/profd.conf_

# DESCRIPTION

*profd*(8) reads this file when it starts. The file and every key are optional.
*profd --check-config* checks it.

A line is a *[Section]*, a _Key_*=*_value_, or a comment that starts with *#* or
*;*. A comment cannot follow a value. If a key is repeated, the last value holds.
An invalid value or an unknown key is an error that names the line. The keys of an
unknown section are ignored, with a warning.

# [Daemon]

*Sampler=*auto|bpf|perf
	With *auto*, the default, the BPF sampler is used if it loads and is safe on
	this kernel, and otherwise the perf sampler. With *bpf* it is used even on a
	kernel that it can freeze, and the daemon does not start without it.

*ExcludeCPUs=*_LIST_
	CPUs that get no timer, such as *2-5,8*. The default is the kernel's
	isolated CPUs. An empty list excludes none.

# [Access]

*AdminGroup=*_GROUP_
	The group, by name or number, whose members see every process and control
	every session, as root does. The default is *profd-admin*. If it is empty or
	does not exist, only root is an admin.

*KernelFrames=*names|hidden
	What callers other than admins see of the kernel: the names of its
	functions, which is the default, or one *[kernel]* frame.

*MaxUserFrequency=*_HZ_
	The highest frequency of a session, except for admins. The default is 2000.

*MaxFrequencySum=*_HZ_
	The highest sum of the distinct frequencies in use, also for admins.
	Sessions at one frequency share a timer, and count once. The default is
	20000.

*MaxUserSessions=*_N_, *MaxSessions=*_N_
	With this many sessions of their own, or on the host, callers other than
	admins can start no more. A session counts until it has been stopped or
	discarded. The defaults are 16 and 256.

*MaxUserConnections=*_N_, *MaxConnections=*_N_
	How many connections one uid may have, and all together. Root is exempt from
	the second. The defaults are 64 and 1024.

*MaxSessionTime=*_SPAN_
	When a session without a duration ends, and the longest duration that
	callers other than admins can ask for. The default is *1d*.

*MaxSessionMemory=*_SIZE_
	The memory for one session's stacks, from *64K* to *1G*. From three quarters
	of it on, a new stack keeps only its leaf; at the limit, samples are only
	counted. The profile says so. The default is *32M*.

# EXAMPLE

```
[Daemon]
ExcludeCPUs=2-5

[Access]
AdminGroup=sre
KernelFrames=hidden
MaxSessionTime=1h
```

# SEE ALSO

*profctl*(1), *profd*(8)
