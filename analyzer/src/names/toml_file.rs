//! The TOML form. It is read key by key rather than through serde, so that every mistake is reported with its
//! own line.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::directory::{Directory, OnConflict};
use super::pattern::{Bits, Pattern};
use super::{mac, toml_pieces};
use crate::model::{Mac, Qpn};
use crate::text::saved::Lines;
use crate::text::toml_size;

/// Enough for one worker that has every rule of the file, each on a line of its own.
const MAX_TOKENS: usize = 1_200_000;
const KEYS: [&str; 11] = [
    "name",
    "addresses",
    "mac",
    "agent",
    "peer",
    "pkey",
    "qpn",
    "qpn_mask",
    "local_qpn",
    "local_qpn_mask",
    "labels",
];

type Value<'a> = Spanned<DeValue<'a>>;

pub fn parse(text: &str, resolve: bool) -> Result<Directory> {
    let mut directory = Directory::default();
    toml_pieces::for_each(text, |text, first_line| {
        toml_size::check(text, first_line, MAX_TOKENS)?;
        Piece { lines: Lines::of(text), first_line, resolve }.read(text, &mut directory)
    })?;
    Ok(directory)
}

/// Some whole workers of the file.
struct Piece {
    lines: Lines,
    first_line: usize,
    resolve: bool,
}

#[derive(Default)]
struct Entry {
    name: String,
    labels: BTreeMap<String, String>,
    addresses: Vec<Bits>,
    macs: Vec<Mac>,
    peers: Vec<Bits>,
    pkey: Option<u16>,
    remote: QpnCondition,
    local: QpnCondition,
}

#[derive(Default)]
struct QpnCondition {
    qpn: Option<Qpn>,
    mask: Option<Qpn>,
}

impl Piece {
    fn read(&self, text: &str, directory: &mut Directory) -> Result<()> {
        let document = DeTable::parse(text).map_err(|error| {
            let line = self.line_at(error.span().map_or(0, |span| span.start));
            anyhow!("line {line}: not valid TOML: {}", error.message())
        })?;
        for (key, value) in document.get_ref() {
            let Some(workers) = value.get_ref().as_array().filter(|_| toml_pieces::is_list(key.get_ref()))
            else {
                bail!(
                    "{}: start each worker with a `[[worker]]` line, and each switch with `[[switch]]`",
                    self.line_of(key)
                );
            };
            workers.iter().try_for_each(|worker| self.add(worker, directory))?;
        }
        Ok(())
    }

    fn line_at(&self, offset: usize) -> usize {
        self.first_line - 1 + self.lines.at(offset)
    }

    fn line_of<T>(&self, item: &Spanned<T>) -> String {
        format!("line {}", self.line_at(item.span().start))
    }

    fn add(&self, worker: &Value<'_>, directory: &mut Directory) -> Result<()> {
        let here = || self.line_of(worker);
        let table = worker.get_ref().as_table().context("a worker is a table of keys").with_context(here)?;
        let mut entry = Entry::default();
        for (key, value) in table {
            match &**key.get_ref() {
                "addresses" | "address" | "subnets" | "subnet" | "agent" | "agents" => {
                    self.each(value, |text| {
                        match mac::parse(text) {
                            Some(mac) => entry.macs.push(mac),
                            None => entry.addresses.extend(Bits::addresses(text, self.resolve)?),
                        }
                        Ok(())
                    })?
                }
                "mac" | "macs" => self.each(value, |text| {
                    let mac = mac::parse(text).or_else(|| mac::from_digits(text));
                    entry.macs.push(
                        mac.with_context(|| format!("{text:?} is not a MAC, such as 02:00:00:00:0a:01"))?,
                    );
                    Ok(())
                })?,
                "peer" | "peers" => self.each(value, |text| {
                    entry.peers.extend(Bits::addresses(text, self.resolve)?);
                    Ok(())
                })?,
                other => entry.set(other, value.get_ref()).with_context(|| self.line_of(key))?,
            }
        }
        entry.add_to(directory, self.line_at(worker.span().start)).with_context(here)
    }

    /// A single address, or a list of them.
    fn each(&self, value: &Value<'_>, mut take: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let items = value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| &list[..]);
        if items.is_empty() {
            bail!("{}: the list is empty; leave the key out to match any address", self.line_of(value));
        }
        items.iter().try_for_each(|item| {
            scalar(item.get_ref()).and_then(|text| take(text.trim())).with_context(|| self.line_of(item))
        })
    }
}

impl Entry {
    fn set(&mut self, key: &str, value: &DeValue<'_>) -> Result<()> {
        let qpn = || scalar(value)?.parse().map_err(|why| anyhow!("`{key}` is wrong: {why}"));
        match key {
            "name" => self.name = scalar(value)?,
            "qpn" => self.remote.qpn = Some(qpn()?),
            "qpn_mask" => self.remote.mask = Some(qpn()?),
            "local_qpn" => self.local.qpn = Some(qpn()?),
            "local_qpn_mask" => self.local.mask = Some(qpn()?),
            "pkey" => {
                // Written like a QPN: in decimal or hex.
                let pkey = qpn().ok().and_then(|number: Qpn| u16::try_from(number.get()).ok());
                self.pkey = Some(pkey.context("a partition key is a number up to 0xffff")?);
            }
            "labels" => {
                for (label, value) in value.as_table().context("write labels as `labels = { rank = 0 }`")? {
                    self.labels.insert(label.get_ref().to_string(), scalar(value.get_ref())?);
                }
            }
            _ => bail!("unknown key {key:?}; {}", advice_on(key)),
        }
        Ok(())
    }

    fn add_to(self, directory: &mut Directory, line: usize) -> Result<()> {
        let worker = directory.add_worker(&self.name, self.labels)?;
        let common = Pattern {
            pkey: self.pkey.map(Bits::pkey).unwrap_or_default(),
            remote_qpn: self.remote.bits("qpn")?,
            local_qpn: self.local.bits("local_qpn")?,
            ..Pattern::default()
        };
        self.macs.iter().try_for_each(|&mac| directory.add_mac(worker, mac))?;
        if self.addresses.is_empty() && self.peers.is_empty() && common == Pattern::default() {
            ensure!(
                !self.macs.is_empty(),
                "{:?} needs at least one of `addresses`, `mac`, `agent`, `peer`, `pkey`, `qpn` and `local_qpn`",
                self.name
            );
            return Ok(());
        }
        let or_any = |list: Vec<Bits>| if list.is_empty() { vec![Bits::default()] } else { list };
        let peers = or_any(self.peers);
        for address in or_any(self.addresses) {
            for &peer in &peers {
                directory.add_rule(worker, &Pattern { address, peer, ..common }, line, OnConflict::Refuse)?;
            }
        }
        Ok(())
    }
}

impl QpnCondition {
    fn bits(&self, key: &str) -> Result<Bits> {
        match (self.qpn, self.mask) {
            (Some(qpn), mask) => Ok(Bits::qpn(qpn, mask.unwrap_or(Qpn::new(u32::MAX)))),
            (None, None) => Ok(Bits::default()),
            (None, Some(_)) => bail!("`{key}_mask` needs a `{key}`"),
        }
    }
}

fn advice_on(unknown_key: &str) -> String {
    match KEYS.into_iter().min_by_key(|known| strsim::damerau_levenshtein(known, unknown_key)) {
        Some(near) if strsim::normalized_damerau_levenshtein(near, unknown_key) > 0.5 => {
            format!("did you mean `{near}`?")
        }
        _ => format!("the keys are {}, and anything else goes in `labels`", KEYS.join(", ")),
    }
}

/// Quoted or not, a number means the same.
fn scalar(value: &DeValue<'_>) -> Result<String> {
    Ok(match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())?.to_string(),
        DeValue::Float(number) => number.as_str().to_owned(),
        DeValue::Boolean(truth) => truth.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        other => bail!("expected one value, not this {}", other.type_str()),
    })
}
