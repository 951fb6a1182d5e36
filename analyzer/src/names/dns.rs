//! Name look-ups, made only with `--resolve`.

use std::net::IpAddr;
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;

use crate::model::{Address, Name};

/// The analysis waits while an address is looked up, so each look-up has a time limit, and so do all together.
const TIMEOUT: Duration = Duration::from_millis(250);
const TOTAL_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ADDRESSES: usize = 65_536;

pub fn addresses_of(host: &str) -> Result<Vec<IpAddr>> {
    Ok(dns_lookup::lookup_host(host).with_context(|| format!("cannot look up {host:?}"))?.collect())
}

/// Caches every result, failures too, so that a worker keeps its name.
#[derive(Debug, Default)]
pub struct ReverseDns(Mutex<Cache>);

#[derive(Debug, Default)]
struct Cache {
    names: HashMap<Address, Option<Name>>,
    waited: Duration,
}

impl Cache {
    fn is_spent(&self) -> bool {
        self.waited >= TOTAL_TIMEOUT || self.names.len() >= MAX_ADDRESSES
    }
}

impl ReverseDns {
    pub fn name_of(&self, address: Address) -> Option<Name> {
        let mut cache = self.0.lock().ok()?;
        if let Some(known) = cache.names.get(&address) {
            return known.clone();
        } else if cache.is_spent() {
            return None;
        }
        let began = Instant::now();
        let name = address.ip().and_then(look_up);
        cache.waited += began.elapsed();
        cache.names.insert(address, name.clone());
        if cache.is_spent() {
            log::warn!(
                "reverse look-ups have reached their limit, so further workers keep their addresses as names"
            );
        }
        name
    }
}

fn look_up(ip: IpAddr) -> Option<Name> {
    let (sender, response) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(dns_lookup::lookup_addr(&ip))).ok()?;
    response.recv_timeout(TIMEOUT).ok()?.ok().map(Name::from)
}
