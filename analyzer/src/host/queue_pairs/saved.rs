//! The QPs in a saved copy of a host: the output of `rdma -j res show qp`.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Listed, owner_named};
use crate::host::Tree;
use crate::model::{Name, Psn, Qpn, QueuePair};

const FILE: &str = "rdma-qp.json";
const MAX_LEN: u64 = 32 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Entry {
    ifname: String,
    port: Option<u32>,
    lqpn: Qpn,
    rqpn: Option<Qpn>,
    #[serde(rename = "type")]
    transport: Name,
    state: String,
    rq_psn: Option<Psn>,
    sq_psn: Option<Psn>,
    pid: Option<u32>,
    comm: Option<String>,
}

pub fn list(tree: &Tree, device: &Name) -> Result<Vec<Listed>> {
    let file = tree.at(FILE);
    ensure!(file.exists(), "the copy has no {FILE}, the output of `rdma -j res show qp`");
    let read = || anyhow::Ok(serde_json::from_str::<Vec<Entry>>(&file.document(MAX_LEN)?)?);
    let entries = read().with_context(|| format!("cannot read {}", file.path().display()))?;
    let listed = |entry: Entry| {
        let qp = QueuePair {
            device: device.clone(),
            port: entry.port,
            qpn: entry.lqpn,
            peer_qpn: entry.rqpn.filter(|qpn| qpn.get() != 0),
            transport: entry.transport,
            state: entry.state.parse().unwrap_or_default(),
            send_psn: entry.sq_psn,
            receive_psn: entry.rq_psn,
            owner: owner_named(entry.comm.map(|name| name.trim_matches(['[', ']']).to_owned())),
            ..QueuePair::default()
        };
        (qp, entry.pid)
    };
    Ok(entries.into_iter().filter(|entry| *entry.ifname == **device).map(listed).collect())
}
