//! The guest agent's `SharedConfig.xml`, where a single-NIC VM finds its RDMA address.

use anyhow::{Context, Result};

use super::Assigned;

/// The parser recurses for each level of nesting; real files have a few dozen elements for each VM.
const DEEPEST: usize = 64;

/// `None` on a VM without RDMA.
pub fn parse(text: &str) -> Result<Option<Assigned>> {
    anyhow::ensure!(depth(text) <= DEEPEST, "elements are nested more than {DEEPEST} deep");
    let document = roxmltree::Document::parse(text.trim_start())?;
    let named = |name| document.descendants().filter(move |node| node.has_tag_name(name));
    // The file may list the whole deployment; `Incarnation` says which instance is this VM.
    let this_vm = named("Incarnation").find_map(|node| node.attribute("instance"));
    let instance = named("Instance")
        .find(|node| this_vm.is_some() && node.attribute("id") == this_vm)
        .or_else(|| named("Instance").find(|node| node.has_attribute("rdmaIPv4Address")));
    let Some(instance) = instance else { return Ok(None) };
    let (mac, address) = (instance.attribute("rdmaMacAddress"), instance.attribute("rdmaIPv4Address"));
    if mac.is_none() && address.is_none() {
        return Ok(None);
    }
    let (mac, address) = (mac.unwrap_or_default(), address.unwrap_or_default());
    Assigned::parse(mac, address).map(Some).with_context(|| {
        let line = document.text_pos_at(instance.range().start).row;
        format!("line {line}: rdmaMacAddress {mac:?} with rdmaIPv4Address {address:?} is not a valid pair")
    })
}

fn depth(text: &str) -> usize {
    let (mut open, mut deepest) = (0_usize, 0);
    for tag in text.split('<').skip(1) {
        let empty = tag.split('>').next().is_some_and(|inside| inside.ends_with('/'));
        if tag.starts_with('/') {
            open = open.saturating_sub(1);
        } else if !empty && !tag.starts_with(['?', '!']) {
            open += 1;
        }
        deepest = deepest.max(open);
    }
    deepest
}
