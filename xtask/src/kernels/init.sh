#!/busybox sh
# The guest's first process. It sees the host's /usr read-only, runs /job/run and leaves the exit status there.
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sysfs /sys
/busybox mount -t devtmpfs devtmpfs /dev
/busybox mount -t bpf bpf /sys/fs/bpf
/busybox mount -t tmpfs tmpfs /tmp
/busybox ln -s /proc/self/fd /dev/fd
/busybox ip link set dev lo up
for module in /modules/*; do
    /busybox insmod "$module"
done

share() {
    /busybox mkdir -p "$2"
    /busybox mount -t 9p -o "trans=virtio,msize=524288$3" "$1" "$2"
}
share job /job
number=0
while read -r folder; do
    share "share$number" "$folder" ,ro,cache=loose
    number=$((number + 1))
done </job/shares

export PATH=/usr/sbin:/usr/bin HOME=/tmp LANG=C.UTF-8
/usr/bin/sh /job/run </dev/null 2>&1 | /busybox cat
/busybox dmesg >/job/dmesg
/busybox poweroff -f
