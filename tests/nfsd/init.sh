#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process: runs each line from the second serial port, and answers with its output and status.

/bin/busybox --install -s /bin
export PATH=/usr/local/bin:/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
ip link set lo up
ip address add 127.0.0.2/32 dev lo
depmod
modprobe -a fuse nfsd nfsv3 nfsv4
mount -t nfsd nfsd /proc/fs/nfsd
rpcbind

exec </dev/ttyS1 >/dev/ttyS1 2>&1
stty raw -echo
line=true
while true; do
    command eval "$line" </dev/null
    printf '\nstatus: %s\n' $?
    line=$(head -n 1) # busybox's read drops what it has when a daemon ends
done
