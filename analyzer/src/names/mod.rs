//! What a worker is: the rules that turn one end of a flow into a name.

mod directory;
mod dns;
mod list_file;
mod mac;
mod pattern;
#[cfg(test)]
mod tests;
mod toml_file;
mod toml_pieces;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub use rocemon_engine::{FlowEnds, Identity, Names};

use crate::model::{Address, Mac, Name, Qpn};
use crate::text::saved;
use directory::Directory;
use dns::ReverseDns;
use pattern::Endpoint;

#[derive(Clone, Debug, Default)]
pub enum WorkerRules {
    #[default]
    Address,
    /// By the worker ID in the QPN that the switch handed out.
    SwitchMl,
    /// By a workers file, and then by DNS if that was asked for.
    Named(Arc<Directory>, Option<Arc<ReverseDns>>),
}

impl WorkerRules {
    /// `spec` is `address`, `switchml` or a file. With `resolve`, a file may give host names for addresses, and
    /// addresses that it does not name are looked up.
    pub fn load(spec: &str, resolve: bool) -> Result<Self> {
        let directory = match Self::file_of(spec) {
            Some(path) => read_file(path, resolve)?,
            None if spec == "switchml" => return Ok(Self::SwitchMl),
            None if resolve => Directory::default(),
            None => return Ok(Self::Address),
        };
        Ok(Self::Named(Arc::new(directory), resolve.then(Arc::default)))
    }

    /// The file that `spec` names, unless it is a keyword.
    pub fn file_of(spec: &str) -> Option<&Path> {
        (!matches!(spec, "address" | "switchml")).then(|| Path::new(spec))
    }

    /// From the text of a workers file in any of its forms.
    pub fn from_text(text: &str) -> Result<Self> {
        Ok(Self::Named(Arc::new(parse(text, false, false)?), None))
    }

    /// The name of the worker that has this address, whatever its peer and its QPs.
    pub fn name_of(&self, address: Address) -> Option<Name> {
        let end =
            Endpoint { address, peer: Address::default(), pkey: 0xffff, remote_qpn: None, local_qpn: None };
        Some(self.identify(&end).name).filter(|name| **name != address.to_string())
    }

    /// An end that no rule names is named by its address.
    fn identify(&self, end: &Endpoint) -> Identity {
        let named = |name: Name| Identity { name, ..Identity::default() };
        let switchml_worker = |id| Identity { switchml_id: Some(id), ..named(format!("worker-{id}").into()) };
        let identity = match self {
            Self::Address => None,
            Self::SwitchMl => end.remote_qpn.and_then(Qpn::switchml).map(|(id, _)| switchml_worker(id)),
            Self::Named(directory, dns) => {
                directory.find(end).or_else(|| dns.as_ref()?.name_of(end.address).map(named))
            }
        };
        identity.unwrap_or_else(|| named(end.address.to_string().into()))
    }
}

impl Names for WorkerRules {
    fn sender(&self, flow: &FlowEnds) -> Identity {
        let FlowEnds { src: address, dst: peer, qpn, peer_qpn, pkey } = *flow;
        self.identify(&Endpoint { address, peer, pkey, remote_qpn: Some(qpn), local_qpn: peer_qpn })
    }

    fn receiver(&self, flow: &FlowEnds) -> Identity {
        let FlowEnds { dst: address, src: peer, qpn, peer_qpn, pkey } = *flow;
        self.identify(&Endpoint { address, peer, pkey, remote_qpn: peer_qpn, local_qpn: Some(qpn) })
    }

    fn name_of_mac(&self, mac: Mac) -> Option<Name> {
        let Self::Named(directory, _) = self else { return None };
        directory.name_of_mac(mac)
    }

    fn name_of_switch(&self, agent: Address) -> Option<Name> {
        let Self::Named(directory, dns) = self else { return None };
        directory.name_of_address(agent).or_else(|| dns.as_ref()?.name_of(agent))
    }
}

fn read_file(path: &Path, resolve: bool) -> Result<Directory> {
    ensure!(
        path.try_exists().unwrap_or(true),
        "there is no workers file {}; --workers takes `address`, `switchml` or a file",
        path.display()
    );
    let named_toml = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"));
    parse(&saved::read(path)?, named_toml, resolve).with_context(|| path.display().to_string())
}

/// The content decides the form, since a ConfigMap's key or a pipe has no file extension.
fn parse(text: &str, named_toml: bool, resolve: bool) -> Result<Directory> {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let first = lines.clone().next().unwrap_or_default();
    if first.starts_with('{') || first.starts_with("[{") || first == "[" {
        bail!("line 1: this looks like JSON; a workers file is TOML, CSV, or a list like /etc/hosts");
    }
    let is_toml = named_toml
        || first.split_once('=').is_some_and(|(key, _)| toml_pieces::is_list(key.trim()))
        || lines
            .any(|line| line.starts_with("[[") || line.starts_with("[worker") || line.starts_with("[switch"));
    let directory = if is_toml { toml_file::parse(text, resolve) } else { list_file::parse(text, resolve) }?;
    ensure!(!directory.is_empty(), "it names no worker; give one a line, as in `10.0.0.1 rank-0`");
    Ok(directory)
}
