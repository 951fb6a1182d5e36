//! The guest agent's `SharedConfig.xml`, where a single-NIC VM finds its RDMA address.

use std::thread;

use anyhow::{Context, Result};

use super::Assigned;

/// A real file has about ten for each VM of the deployment.
const MAX_NODES: u32 = 10_000;
/// The XML parser recurses for each level of nesting, and every node could be a level deeper.
const STACK_SIZE: usize = 64 << 20;

/// `None` on a VM without RDMA.
pub fn parse(text: &str) -> Result<Option<Assigned>> {
    thread::scope(|scope| {
        let parser =
            thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, || own_address(text))?;
        parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn own_address(text: &str) -> Result<Option<Assigned>> {
    let options = roxmltree::ParsingOptions { nodes_limit: MAX_NODES, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(text.trim_start(), options)?;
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
