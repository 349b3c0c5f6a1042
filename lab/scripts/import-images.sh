#!/bin/sh
# Imports archives into an image store that no machine is using, with the machines' own containerd.
# It runs as PID 1 of new namespaces, so containerd and the mounts end with it.
# Arguments: the machine tree, the store, then a name and an archive for each image.
set -eu
tree=$1 store=$2
shift 2

mount --bind -o ro "$tree" "$tree"
mount -t proc proc "$tree/proc"
for folder in dev run tmp; do mount -t tmpfs scratch "$tree/$folder"; done
mknod "$tree/dev/null" c 1 3
mount --bind "$store" "$tree/mnt"
printf 'version = 2\nroot = "/mnt"\ndisabled_plugins = ["io.containerd.grpc.v1.cri"]\n' >"$tree/run/config.toml"

chroot "$tree" containerd --config /run/config.toml --log-level error &
until [ -S "$tree/run/containerd/containerd.sock" ]; do
    kill -0 $!
    sleep 0.05
done
while [ $# -gt 0 ]; do
    chroot "$tree" ctr --namespace k8s.io images import --index-name "$1" - <"$2"
    shift 2
done
kill $!
wait
