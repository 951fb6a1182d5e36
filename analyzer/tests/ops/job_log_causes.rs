//! What `rocemon why` concludes from job logs: the first error, who is who, and which run. The lines are made up.

use serde_json::{Value, json};

use crate::job_logs::{DEAD_HOST, HANG, answer, error, headline};
use crate::scene::{Scene, assert_says};

fn of_files(files: &[&str], workers: &str) -> Value {
    let scene = Scene::new();
    files.iter().enumerate().for_each(|(number, log)| scene.write(&number.to_string(), log));
    scene.write("workers", format!("{workers}\n10.9.9.9 other\n"));
    let names = String::from_iter((0..files.len()).map(|number| format!("{number} ")));
    scene.run(&format!("why {names} --workers workers --format json"), &[]).json()
}

fn at(time: &str, line: &str) -> String {
    format!("[2026-03-01 {time}] {line}")
}

fn warn(host: u8, text: &str) -> String {
    format!("gpu-{host}:100:120 [0] file.cc:1 NCCL WARN {text}\n")
}

/// The start of a job of four ranks on `gpu-{first}` and the next three.
fn start(first: u8, pid: u32) -> String {
    let line = |rank: u8, text: String| format!("gpu-{}:{pid}:1 [0] NCCL INFO {text}\n", first + rank);
    let bootstrap = |rank| line(rank, format!("Bootstrap: Using eno1:192.168.0.{}<0>", first + rank));
    let init = |rank| line(rank, format!("comm 0x1 rank {rank} nranks 4 busId 18000 - Init COMPLETE"));
    (0..4).map(bootstrap).chain((0..4).map(init)).collect()
}

fn towards_3() -> String {
    at("14:05:31", &error(2, 3, 12)) + &at("14:05:32", &error(4, 3, 12))
}

const OOM: &str = "[rank2]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n";

#[test]
fn the_first_real_error_is_the_headline_and_retries_towards_its_host_are_effects() {
    for (first, expected) in [
        (at("14:05:10", &warn(3, "Cuda failure 'out of memory'")), "gpu-3 (rank 2) ran out of memory."),
        (OOM.to_owned(), "gpu-3 (rank 2) ran out of memory."),
        ("[rank2]: KeyError: 'label'\n".to_owned(), "gpu-3 (rank 2) crashed."),
        (
            warn(3, "Call to ibv_reg_mr failed with error Bad address"),
            "gpu-3 (rank 2) could not register memory.",
        ),
        (
            at("14:05:33", &warn(3, "NET/IB : Got async event : local catastrophic error")),
            "gpu-3 had a fatal error in its NIC.",
        ),
    ] {
        let answer = answer(start(1, 100) + &first + &towards_3());
        assert_eq!(json!([answer["headline"], answer["log"]["suspect"]]), json!([expected, null]));
    }
}

#[test]
fn a_rank_that_ran_out_of_memory_is_first_wherever_its_line_lands() {
    let others = start(1, 100) + &towards_3();
    for files in [&[&*others, OOM][..], &[OOM, &others], &[&(others.clone() + OOM)]] {
        assert_eq!(of_files(files, "")["headline"], "gpu-3 (rank 2) ran out of memory.");
    }
    let waiting = String::from_iter(HANG.split_inclusive('\n').take(5));
    assert_eq!(headline(waiting + OOM), "gpu-3 (rank 2) ran out of memory.");
}

#[test]
fn errors_that_the_first_does_not_explain_keep_their_suspect() {
    let answer = answer(start(1, 100) + &OOM.replace("rank2", "rank0") + &towards_3());
    assert_eq!(answer["headline"], "gpu-1 (rank 0) ran out of memory.");
    assert_says(&answer["log"]["sentences"].to_string(), "By them alone: Look at gpu-3");
}

#[test]
fn an_error_after_a_ranks_own_timeout_is_no_cause() {
    let (early, late) = HANG.split_at(HANG.find("[rank1]").unwrap());
    let late = late.to_owned() + &OOM.replace("rank2", "rank1");
    assert_eq!(of_files(&[early, &late], "")["headline"], headline(HANG));
}

#[test]
fn a_crash_after_a_ranks_own_error_or_reset_is_no_cause() {
    let crash = "[rank3]: RuntimeError: the engine has died\n";
    let files = [start(1, 100) + &error(2, 3, 12), error(4, 3, 12) + crash];
    assert_says(&of_files(&[&files[0], &files[1]], "")["headline"].to_string(), "Look at gpu-3");
    let reset = warn(4, "socketProgress: Connection closed by remote peer gpu-3<5>");
    assert_says(&headline(start(1, 100) + &reset + crash), "only after-effects");
}

#[test]
fn a_retry_that_worked_is_no_error() {
    let retry = "gpu-1:100:120 [0] NCCL INFO Call to ibv_modify_qp failed with 110 Connection timed out, on dev \
                 mlx5_0:1, retrying 1/35 after 100 msec of sleep\n";
    let connected = "gpu-1:100:120 [0] NCCL INFO Connected all rings\n";
    for first in [retry.to_owned(), warn(1, "Call to ibv_reg_mr failed with error Bad address")] {
        assert_says(&headline(first.clone() + connected), "No failure");
        assert_says(&headline(first + connected + &error(3, 4, 4)), "gpu-3 failed with LOC_PROT_ERR");
    }
    assert_says(&headline(retry), "nothing shows whether the job outlived it");
}

#[test]
fn a_dump_signal_a_reset_or_a_failed_connect_is_a_failure() {
    let signal = |rank, enqueued| {
        format!(
            "[rank{rank}]:[E301 14:15:02.0 ProcessGroupNCCL.cpp:1] [PG ID 0 PG GUID 0(default_pg) Rank {rank}] Received a \
             dump signal due to a collective timeout from  rank 3 and we will try our best to dump the debug info. \
             Last enqueued NCCL work: {enqueued}, last completed NCCL work: 7.\n"
        )
    };
    assert_says(&headline(signal(0, 8) + &signal(1, 8)), "The job hung: rank 3 timed out");
    assert_eq!(headline(signal(0, 8) + &signal(1, 7)), "Look at rank 1, which never joined collective 8.");

    let reset = |from, to| {
        warn(from, &format!("Call to recv from 192.168.0.{to}<5> failed : Connection reset by peer"))
    };
    let answer = answer(start(1, 100) + &reset(1, 2) + &reset(2, 3));
    assert_says(&answer["log"]["sentences"][0].to_string(), "Add the log of gpu-3");

    let connect =
        |from| warn(from, "socketStartConnect: Connect to 192.168.0.3<5> failed : No route to host");
    assert_eq!(headline(connect(1)), "gpu-1 could not connect to 192.168.0.3.");
    assert_says(&headline(connect(1) + &connect(2)), "Look at 192.168.0.3");
}

#[test]
fn the_flight_recorders_first_finding_names_the_rank() {
    let finding = |sequence, rank| {
        format!(
            "Not all ranks joining collective, sequence number: {sequence}\ncollective: nccl:all_reduce\nmissing ranks: {{{rank}}}\n"
        )
    };
    let answer = of_files(&[&start(1, 100), &(finding(9, 2) + &finding(10, 0))], "");
    assert_eq!(answer["headline"], "Look at rank 2 on gpu-3, which never joined all_reduce 9.");
}

#[test]
fn a_rank_within_a_process_group_is_not_taken_for_that_rank_of_the_job() {
    let timeout = |rank| {
        format!(
            "[E ProcessGroupNCCL.cpp:475] [Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(OpType=BROADCAST) ran for 1800400 milliseconds\n"
        )
    };
    let timeouts = [1, 2, 3].map(timeout).concat();
    assert_says(&headline(start(1, 100) + &timeouts), "Look at rank 0 on gpu-1, which");
    assert_says(
        &headline(start(1, 100).replace("nranks 4", "nranks 16") + &timeouts),
        "Look at rank 0 of the process group,",
    );
}

/// UCX gives its own host's name and its peer's GID.
fn ucx(from: u8, to: u8, [own, other]: [u32; 2]) -> String {
    format!(
        "[node{from}:7 :0:7] rc.c:1 send completion with error: transport retry counter exceeded [qpn {own:#x} wrid 0x1]\n\
         [node{from}:7 :0:7] rc.c:1 [rqpn {other:#x} dlid=0 sl=0 dgid=::ffff:10.0.0.{to} sgid_index=1]\n"
    )
}

#[test]
fn a_name_is_joined_to_a_gid_by_the_two_qpns_or_by_the_workers_file() {
    let others = ucx(4, 3, [20, 21]) + &ucx(1, 3, [30, 31]);
    let joined = "Look at node3 (GID 10.0.0.3): it is in 2 of the 2 pairs of hosts that failed.";
    assert_eq!(headline(others.clone() + &ucx(3, 4, [21, 20])), joined);

    let own_error_first = ucx(3, 4, [21, 20]) + &others + &ucx(2, 1, [50, 51]);
    assert_says(&headline(own_error_first), "Look at node3 (GID 10.0.0.3): it is in 2 of the 3");

    let log = others + &ucx(3, 4, [40, 41]);
    assert_eq!(of_files(&[&log], "10.0.0.3 NODE3.cluster\n10.0.0.4 node4")["headline"], joined);
    let answer = answer(&log);
    assert_eq!(
        answer["headline"],
        "Look at 10.0.0.3 (a GID): it is in 2 of the 3 pairs of hosts that failed."
    );
    assert_says(&answer["log"]["sentences"][0].to_string(), "--workers joins the two");
}

#[test]
fn qpns_that_many_hosts_have_and_a_subnets_name_join_nothing() {
    let log = ucx(1, 2, [20, 20]) + &ucx(3, 4, [20, 20]) + &ucx(5, 6, [20, 20]);
    assert_says(&headline(log), "3 pairs of hosts failed, and the logs do not show whether");
    assert_eq!(
        of_files(&[&error(2, 3, 12)], "10.0.0.0/24 rack-1")["headline"],
        "gpu-2 got no response from 10.0.0.3."
    );
}

#[test]
fn a_host_that_its_peers_call_by_another_name_is_one_host() {
    let efa = |from: u8, to: u8| {
        let ends = format!(
            "My EFA addr: fi_addr_efa://[fe80::{from}]:0:1 Peer EFA addr: fi_addr_efa://[fe80::{to}]:0:1"
        );
        warn(
            from,
            &format!(
                "NET/OFI Request 0x1 completed with error. Error: Unresponsive receiver {ends} Peer host id: i-0{to}"
            ),
        )
    };
    assert_says(
        &headline(efa(1, 3) + &efa(2, 3) + &efa(3, 1)),
        "Look at gpu-3 (GID fe80::3): it is in 2 of the 2",
    );
}

#[test]
fn storage_clients_point_at_their_target_which_does_not_exit_at_its_own_error() {
    let client = |host| {
        format!(
            "{host} kernel: [ 10.000000] nvme nvme0: new ctrl: NQN \"vol\", addr 10.0.0.1:4420\n\
             {host} kernel: [ 90.000000] nvme nvme0: I/O 7 QID 0 timeout\n"
        )
    };
    let log = "target kernel: [ 70.000000] nvmet: ctrl 2 keep-alive timer (5 seconds) expired!\n".to_owned()
        + &client("a")
        + &client("b");
    assert_says(
        &of_files(&[&log], "10.0.0.1 target")["headline"].to_string(),
        "Look at target (GID 10.0.0.1)",
    );
}

#[test]
fn of_two_runs_in_one_file_the_latest_that_failed_is_answered() {
    let with_pid = |pid: u32, log: String| log.replace(":100:", &format!(":{pid}:"));
    let first = start(1, 100) + &error(1, 2, 12) + &error(3, 2, 12);
    for (hosts, pid) in [(1, 100), (1, 200), (2, 200), (5, 200)] {
        let dead = hosts + 2;
        let second =
            start(hosts, pid) + &with_pid(pid, error(dead - 1, dead, 12) + &error(dead + 1, dead, 12));
        let answer = answer(first.clone() + &second);
        assert_says(answer["headline"].as_str().unwrap(), &format!("Look at gpu-{dead} (rank 2, "));
        assert_eq!([&answer["log"]["errors"], &answer["log"]["earlier_failure"]["line"]], [2, 9]);
    }
    let answer = answer(first + &start(1, 200));
    assert_says(answer["headline"].as_str().unwrap(), "Look at gpu-2 (rank 1, ");
    assert_eq!(answer["log"]["was_restarted"], true);
}

#[test]
fn ranks_logs_joined_end_to_end_are_one_run() {
    let of_rank = |rank| {
        String::from_iter(DEAD_HOST.split_inclusive('\n').filter(|it| it.starts_with(&format!(" {rank}:"))))
    };
    assert_eq!(headline([1, 3, 0, 2].map(of_rank).concat()), headline(DEAD_HOST));
}

#[test]
fn failures_far_apart_in_time_are_not_weighed_together() {
    let earlier = at("11:20:00", &error(2, 3, 12)) + &at("11:20:00", &error(5, 6, 12)) + OOM;
    let answer = answer(earlier + &"\n".repeat(9) + &towards_3());
    assert_says(answer["headline"].as_str().unwrap(), "Look at 10.0.0.3");
    assert_eq!([&answer["log"]["errors"], &answer["log"]["first"]["line"]], [2, 13]);

    let lustre =
        |uptime, to| format!("[{uptime}.000000] LNet: Timed out tx for 10.0.0.{to}@o2ib: 8 seconds\n");
    assert_says(&headline(lustre(100, 1) + &lustre(90_000, 2)), "timed out waiting for 10.0.0.2.");

    let again = HANG.replace(" 14:15:", " 14:35:").replace("812", "20").replace("811", "19");
    assert_says(&headline(HANG.to_owned() + &again), "never joined ALLREDUCE 20.");
}

#[test]
fn a_host_in_another_time_zone_keeps_its_place_in_the_order() {
    // gpu-1 is six hours behind, and failed only after gpu-2 had exited.
    let answer = answer(towards_3() + &at("08:06:04", &error(1, 2, 12)));
    assert_says(answer["headline"].as_str().unwrap(), "Look at 10.0.0.3");
    assert_eq!(
        json!([answer["log"]["errors"], answer["log"]["first"]["reporter"]["host"]]),
        json!([3, "gpu-2"])
    );
}
