#!/bin/sh
# A second or so of short-lived processes. One of them runs a file that is new each time, and then deleted.
set -e

for _ in 1 2 3 4 5; do
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        find /usr/bin -name 'a*' | sort | gzip | cksum
    done
    sleep 0.05
done
python3 -c 'import json; json.dumps(list(range(200000)))'
openssl genrsa 1024
copy=$(mktemp)
cp /usr/bin/sha256sum "$copy"
chmod +x "$copy"
head -c 20M /dev/zero | "$copy"
rm "$copy"
