//! The process that owns a QP. Its environment holds secrets, so only a rank and a job ID ever leave this file.

use crate::host::Tree;
use crate::model::Process;

/// The innermost launcher first: torchrun and mpirun often run inside a Slurm step that has a rank of its own.
const RANK_VARIABLES: [&str; 3] = ["RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"];
const JOB_VARIABLE: &str = "SLURM_JOB_ID";
const MAX_FILE_LEN: u64 = 4 << 20;
const MAX_COMMAND_LEN: usize = 64;
const UUID_LEN: usize = 36;
const SLUID_LEN: usize = 14;

/// The kernel names the thread that made a QP. What this user may not read is left out.
pub fn of_thread(tree: &Tree, thread: u32) -> Process {
    let read =
        |pid: u32, name: &str| tree.at(&format!("proc/{pid}/{name}")).bytes(MAX_FILE_LEN).unwrap_or_default();
    let text = |pid, name| String::from_utf8_lossy(&read(pid, name)).into_owned();
    let status = text(thread, "status");
    let pid =
        status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok()).unwrap_or(thread);
    let (environment, cgroup) = (read(pid, "environ"), text(pid, "cgroup"));
    let number = |name: &str| {
        let mut entries = environment.split(|&byte| byte == 0);
        let value = entries.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        str::from_utf8(value).ok()?.parse::<u32>().ok()
    };
    let command: String = text(pid, "comm").trim_end().chars().take(MAX_COMMAND_LEN).collect();
    Process {
        pid: Some(pid),
        command: Some(command).filter(|command| !command.is_empty()),
        rank: RANK_VARIABLES.into_iter().find_map(number),
        job: number(JOB_VARIABLE).map(|job| job.to_string()).or_else(|| slurm_job(&cgroup)),
        pod: pod(&cgroup),
    }
}

/// `/system.slice/slurmstepd.scope/job_4711/step_0`. From Slurm 26.05 the job's SLUID stands there: `sEKNKTV3WPV500`.
fn slurm_job(cgroup: &str) -> Option<String> {
    let parts = cgroup.lines().filter(|line| line.contains("slurm")).flat_map(|path| path.split('/'));
    let by_id = parts.clone().find_map(|part| part.strip_prefix("job_")?.parse::<u32>().ok());
    let is_sluid = |part: &&str| {
        part.len() == SLUID_LEN
            && part.starts_with('s')
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    let by_sluid = || parts.skip_while(|part| !part.ends_with("slurmstepd.scope")).nth(1).filter(is_sluid);
    by_id.map(|id| id.to_string()).or_else(|| by_sluid().map(str::to_owned))
}

/// `/kubepods/burstable/podUID/...`, or with systemd `kubepods-burstable-podUID.slice` and `_` for `-`.
fn pod(cgroup: &str) -> Option<String> {
    let is_uuid = |text: &&str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || b"-_".contains(&byte));
    let uid = cgroup.split("pod").skip(1).find_map(|rest| rest.get(..UUID_LEN).filter(is_uuid))?;
    Some(uid.replace('_', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slurm_job_is_known_by_its_id_or_its_sluid() {
        let job =
            |folder| slurm_job(&format!("0::/system.slice/slurmstepd.scope/{folder}/step_0/user/task_0"));
        assert_eq!(
            ["job_4711", "sEKNKTV3WPV500", "system"].map(job),
            [Some("4711".into()), Some("sEKNKTV3WPV500".into()), None]
        );
    }
}
