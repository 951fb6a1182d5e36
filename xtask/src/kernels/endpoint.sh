# Endpoint mode as an unprivileged user, on a Soft-RoCE device that talks to itself.
set -eu
cd /tmp
mkdir -p /etc/libibverbs.d
echo 'driver rxe' >/etc/libibverbs.d/rxe.driver
ulimit -l unlimited
ip link set lo up
ip link add roce0 type veth peer name roce1
ip address add 10.0.0.1/24 dev roce0
ip link set roce0 up
ip link set roce1 up
rdma link add rxe0 type rxe netdev roce0
chmod 666 /dev/infiniband/*
cp "$ROCEMON_BINARY" rocemon

eventually() {
    for _ in $(seq 240); do
        if sh -c "$1"; then return; fi
        sleep 0.5
    done
    echo "gave up waiting until: $1"
    tail ./*.log
    exit 1
}
nobody='setpriv --reuid 65534 --regid 65534 --clear-groups'
counter=/sys/class/infiniband/rxe0/ports/1/hw_counters/completer_retry_err

eventually 'grep -q ACTIVE /sys/class/infiniband/rxe0/ports/1/state'
$nobody ./rocemon --format json --on-alert 'echo "$ROCEMON_KIND $ROCEMON_DEVICE" >>hook.log' >report 2>live.log &
monitor=$!
eventually 'grep -q "listening on rxe0:1" live.log'

perftest='ib_write_bw --gid-index 1 --CPU-freq --qp-timeout 17 --tx-depth 1 --size 64 --run_infinitely'
$nobody $perftest >server.log 2>&1 &
server=$!
eventually 'ss -ltn | grep -q :18515'
RANK=3 SLURM_JOB_ID=4711 $nobody $perftest 10.0.0.1 >client.log 2>&1 &
client=$!
eventually "$nobody ./rocemon why --host job=4711 2>&1 | tee why.log |
    grep -q 'of ib_write_bw.$client. rank 3 of job 4711 to QP .*: RTS, moving'"

# With its peer's QP gone, the client retransmits and gets no response.
kill -KILL $server
eventually 'grep -qs "stall rxe0:1" hook.log'
kill -KILL $client
eventually '! rdma resource show qp | grep -q RC'
kill -TERM $monitor
wait $monitor
grep -q "\"counters\":{\"ack_deferred\":[0-9]*,\"completer_retry_err\":$(cat $counter)," report
echo 'endpoint mode on Soft-RoCE ... ok'
