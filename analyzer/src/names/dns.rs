//! Name look-ups, made only with `--resolve`.

use std::net::IpAddr;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

use crate::model::{Address, Name};

/// The analysis waits while an address is looked up, so a slow server gets this long for one, and for all.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const TOTAL_WAIT: Duration = Duration::from_secs(5);
const MOST_ADDRESSES: usize = 65_536;

pub fn addresses_of(host: &str) -> Result<Vec<IpAddr>> {
    Ok(dns_lookup::lookup_host(host).with_context(|| format!("cannot look up {host:?}"))?.collect())
}

/// Remembers every answer, and the lack of one, so that a worker keeps its name.
#[derive(Debug, Default)]
pub struct ReverseDns(Mutex<Answers>);

#[derive(Debug, Default)]
struct Answers {
    names: HashMap<Address, Option<Name>>,
    waited: Duration,
}

impl ReverseDns {
    pub fn name_of(&self, address: Address) -> Option<Name> {
        let mut answers = self.0.lock().ok()?;
        if let Some(known) = answers.names.get(&address) {
            return known.clone();
        } else if answers.waited >= TOTAL_WAIT || answers.names.len() >= MOST_ADDRESSES {
            return None;
        }
        let began = Instant::now();
        let name = address.ip().and_then(look_up);
        answers.waited += began.elapsed();
        answers.names.insert(address, name.clone());
        name
    }
}

fn look_up(ip: IpAddr) -> Option<Name> {
    let (sender, answer) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(dns_lookup::lookup_addr(&ip))).ok()?;
    answer.recv_timeout(LONGEST_WAIT).ok()?.ok().map(Name::from)
}
