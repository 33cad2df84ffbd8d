#!/bin/sh
# The entry point of a sandbox's own Docker. $1 is the socket that the sandbox shares.
# shellcheck disable=SC2013 # These files list words, and must be read before they change.
set -eu
socket=$1
rm -f "$socket" /var/run/docker.pid /var/run/docker/containerd/containerd.pid

# These are read-only unless the container is privileged.
for mount in /sys /sys/fs/cgroup /sys/fs/cgroup/*/; do
	mount -o remount,bind,rw "$mount" 2>/dev/null || true
done

# On version 2 only a cgroup without processes can hand its controllers on. A
# readiness check may enter it at any time, so both steps are repeated. One write
# names them all: cpu alone would be accepted too early, and then rule memory out.
top=/sys/fs/cgroup
if [ -f $top/cgroup.controllers ]; then
	mkdir -p $top/init
	all=
	for controller in $(cat $top/cgroup.controllers); do all="$all +$controller"; done
	tries=0
	while [ $((tries += 1)) -le 100 ]; do
		for pid in $(cat $top/cgroup.procs); do
			echo "$pid" 2>/dev/null >$top/init/cgroup.procs || true
		done
		if echo "$all" 2>/dev/null >$top/cgroup.subtree_control; then break; fi
		sleep 0.1
	done
fi

# Any user of the sandbox may use the socket. The daemon sets its mode before it first answers.
(
	until [ -S "$socket" ] && docker --host "unix://$socket" version >/dev/null 2>&1; do sleep 0.2; done
	chmod 666 "$socket"
) &

# The official image's entry point opens no TCP port when it is given a whole command.
set -- dockerd --host "unix://$socket" --host unix:///var/run/docker.sock
if command -v dockerd-entrypoint.sh >/dev/null; then exec dockerd-entrypoint.sh "$@"; fi
exec "$@"
