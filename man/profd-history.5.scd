profd-history(5)

# NAME

profd-history - the store of profd's recorder

# SYNOPSIS

_/var/lib/profd/history.db_

# DESCRIPTION

The recorder of *profd*(8) keeps its samples in one SQLite database, in WAL mode,
that only the daemon's user can read. Programs should ask the daemon, through
*profd-protocol*(7). This page is for those who have to look inside. Reading with
*sqlite3*(1) while the daemon runs is safe, and so is removing the files: the
history then starts anew.

Its *application_id* is 0x70726664 and its *user_version* is 1. Later releases
read this version. A store of a later version is left untouched.

# TIME

The store has a clock of its own, in microseconds. It runs with
*CLOCK_BOOTTIME*, and at a new boot it goes on by as much as the wall clock says
has passed, but never back. *Retention=* is measured on it.

A slice's time on the wall clock is its *start_us* plus the *epoch_us* of its
boot. That offset follows the wall clock for as long as the boot lasts. So a step
of the clock expires nothing, and moves all of this boot's slices with it:
"ten minutes ago" stays ten minutes ago. But a host that boots with its clock far
ahead takes earlier boots to be that much older.

# TABLES

*store*
	One row. Its random *id* tells this store from one that replaces it.

*boots*
	The kernel's *boot_id* and its release, *kernel*. *base_us* is the store's
	clock when the boot began, and *epoch_us* is described above.

*runs*
	What a series of slices have in common: *boot*, *sampler*, *frequency*, the
	number of *cpus*, and the access *policy*.

*slices*
	*run*, *start_us* and *duration_us*, and how many samples were *lost* and how
	often a timer was *throttled*. An idle slice has a row too, so time without
	a row was not recorded.

*volumes*
	A volume has the samples of one user, the *account*, from *first_slice* to
	*last_slice*. Within it each string, frame, call path and task is stored
	once. A user's next volume begins when this one takes 1/32 of *MaxSize=*, is
	a quarter of *Retention=* old, or is the largest while all open ones take
	over 6 MiB of memory (more with over 24 CPUs), and when the daemon starts.

*pieces*
	What one write added to a volume: new *subjects*, new *names*, and the
	*counts* for a *slice*. The *id* is the volume's times 2^20, plus the
	piece's position.

*drops*
	Up to *last_slice*, samples of this *account* have gone for lack of room.

A volume is deleted with its last slice. So a sample can no longer be queried
after *Retention=*, and is off the disk at most a quarter of that later.

# BLOBS

A number is an unsigned LEB128, and a string ends with a NUL. Rows are numbered
from 0 through all the pieces of a volume, in order. A field marked *?* is stored
plus one, with 0 for none. A list starts with its length, unless it runs to the
end. A piece's blob is empty, or ends with the low 32 bits of the XXH3 hash of the
rest, little-endian.

*subjects*
	A list of strings. Then, to the end, tasks: pid, tid, uid, the start of the
	process in nanoseconds on *CLOCK_MONOTONIC*; flags (1: the credentials are
	known, 2: all its user ids and all its group ids are equal, 4: dumpable, 8:
	has capabilities), real uid and gid, user namespace, its owner?; a list of
	pid namespaces, each with the pid and tid in it; and five strings by number:
	the names of process and thread, unit, cgroup, and the ancestors' pids, each
	between spaces.

*names*
	Lists of strings (from 1; string 0 is empty), of files (path, build ID), of
	sources (function, path, line, inlined into?) and of frames (address, its
	distance from the function's start?, file?, source?, kind, role). Then, to
	the end, nodes: how many rows back the parent is or 0 for none, and the
	frame. *profd-profile*(5) gives their meanings. A kernel frame has no
	address.

*counts*
	A list of notes, as strings among the names. Then, to the end: subject,
	node?, truncation, CPU, number of samples.

*policy*
	1 for *KernelFrames=hidden*, else 0. Then, to the end, the *unit:* and
	*user:* grants: 1 for a group or 0 for a user, its id, the uid that is
	granted, and the pattern of units as a string. It has no hash.

# SEE ALSO

*profd*(8), *profd.conf*(5), *profd-profile*(5)
