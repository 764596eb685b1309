#!/bin/busybox sh
# shellcheck shell=dash
# Process 1 of the foreign guest. It runs the tests whose outcome depends on the architecture.

UNIT_TESTS='@(cfi/!(corrupt*)|@(infer|unwind*|expression|sandbox|plt_stub)/*)'
SYSTEM_TESTS='unwind/@(plain*|*qsort*|*signal*|system*|leaves*|*entry_of_a_thread*|*static*|*signed*|keeps_900*)'

/bin/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
mkdir /dev/shm
mount -t tmpfs shm /dev/shm
mount -t proc proc /proc
mount -t sysfs sys /sys
chmod 1777 /tmp
uname -srvm

status=0
run_tests() {
    "$(cat /build-dir)/$1" --color=never --jobs 2 --tap=/tmp/results --filter "${VM_FILTER:-$2}" || status=1
    sed -n '/# SKIP test was skipped$/d; s/^\(not \)\?ok /tap: &/p' /tmp/results
    rm -f /tmp/results
}

run_tests tests/unit/unit-tests "$UNIT_TESTS"
run_tests tests/system/system-tests "$SYSTEM_TESTS"

echo "vm-exit: $status"
poweroff -f
