#!/bin/sh
# A machine's firmware. It runs as PID 1 of new namespaces, in the machine's folder, and ends by becoming systemd.
# Arguments: three for each cgroup hierarchy: its folder under /sys/fs/cgroup, its v1 controllers, the machine's group.
set -eu

# The cgroup namespace is rooted where its first process is, so join the groups before entering it.
if [ "$1" != joined ]; then
    join() {
        while [ $# -gt 0 ]; do echo 0 >"$3/cgroup.procs" && shift 3 || exit; done
    }
    join "$@"
    exec unshare --cgroup sh "$0" joined "$@"
fi
shift

bind_read_only() { mount --bind -o ro "$1" "$2"; }

mount --bind root root

mount -t tmpfs -o mode=755 dev root/dev
cp -a dev/. root/dev
mount --bind "$KERNEL_LOG" root/dev/kmsg
mkdir root/dev/pts
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts root/dev/pts

mount -t tmpfs -o mode=755 run root/run
if [ -d nvml ]; then
    mkdir root/run/nvml
    mount --bind nvml root/run/nvml
fi

# Kernel settings belong to the host, except the network's. The kubelet insists on some values, so it is shown them.
mount -t proc proc root/proc
mount --bind root/proc/sys root/proc/sys
mount --bind root/proc/sys/net root/proc/sys/net
mount -o remount,bind,ro root/proc/sys
for setting in $(cd proc && find . -type f); do
    if [ -e "root/proc/$setting" ]; then bind_read_only "proc/$setting" "root/proc/$setting"; fi
done

bind_read_only sys root/sys
bind_read_only /sys/devices/system root/sys/devices/system
bind_read_only /sys/kernel root/sys/kernel

cgroups=root/sys/fs/cgroup
if [ "$1" = . ]; then
    mount -t cgroup2 cgroup2 $cgroups
else
    mount -t tmpfs -o mode=755 cgroup $cgroups
    while [ $# -gt 0 ]; do
        mkdir "$cgroups/$1"
        if [ -n "$2" ]; then
            mount -t cgroup -o "$2" cgroup "$cgroups/$1"
        else
            mount -t cgroup2 cgroup2 "$cgroups/$1"
        fi
        for controller in $(echo "$1" | tr , ' '); do
            [ -e "$cgroups/$controller" ] || ln -s "$1" "$cgroups/$controller"
        done
        shift 3
    done
    # Read-only, or systemd would mount the hierarchies that the host left out, which creates them host-wide.
    mount -o remount,ro $cgroups
fi

# An overlay cannot hold the containers' overlays, so these come from the real disk.
for folder in containerd kubelet; do
    mkdir -p "$folder" "root/var/lib/$folder"
    mount --bind "$folder" "root/var/lib/$folder"
done
for program in kubelet kube-proxy; do
    touch "root/usr/local/bin/$program"
    bind_read_only "../../bin/$program" "root/usr/local/bin/$program"
done

cd root
pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
exec setpriv --bounding-set "$DROPPED_CAPABILITIES" env -i container=metalwake-lab /lib/systemd/systemd
