//! A diagnosis in words: what is wrong, what points to it, and what to do next.

use rocemon_engine::findings::Basis;

use crate::model::Diagnosis;
use crate::text::{listed_up_to, plural};

pub fn fill_in(diagnosis: &mut Diagnosis, basis: &Basis) {
    match *basis {
        Basis::Job(ref basis) => super::job::fill_in(diagnosis, basis),
        Basis::Unreachable { peers } => unreachable(diagnosis, peers),
    }
}

fn unreachable(diagnosis: &mut Diagnosis, peers: u64) {
    let host = listed_up_to(3, &diagnosis.workers);
    diagnosis.summary = format!("{host} is unreachable.");
    diagnosis.evidence = vec![format!("{} got no response from it.", plural(peers, "peer"))];
    diagnosis.next_step =
        format!("Check that {host} is up, and the state of its port at both ends of its cable.");
}
