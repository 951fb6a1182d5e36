//! Keeps the probe on every watched interface for the length of a run.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use aya::Ebpf;

use super::coverage::Coverage;
use super::device::Device;
use super::filters;
use super::hooks::Attacher;
use super::watched::Watched;
use crate::model::Interface;
use crate::netlink::{self, Subscription};
use crate::source::LiveOptions;
use crate::text::listed_up_to;

/// Drop counters change without a notification, so they are read this often.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long a link may take to come back after XDP was attached.
const RESTART_TIMEOUT: Duration = Duration::from_secs(10);
/// How many interface indexes keep their name. A device gets a new index each time it is recreated.
const MAX_NAMES: usize = 1024;
const MAX_LISTED: usize = 32;

/// The probe, attached to the watched interfaces. Dropping it detaches the probe from them all.
pub struct Attachments {
    watched: Vec<Watched>,
    attacher: Attacher,
    consume: bool,
    notifications: Subscription,
    /// `None` once released.
    next_poll: Option<Instant>,
    names: BTreeMap<u32, String>,
    /// Notices from attaching, which the first refresh returns.
    notices: Vec<String>,
    /// The errors of the last poll, so that they are not reported again each second.
    errors: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Changes {
    pub notices: Vec<String>,
    /// The interfaces that went down or away, or came back: their frames may have been missed until now.
    pub outages: Vec<String>,
}

impl Attachments {
    /// Loads the programs it needs from `object` and attaches them.
    pub fn attach(object: &mut Ebpf, options: &LiveOptions) -> Result<Self> {
        // Subscribe before the first poll, so that no change is missed in between.
        let notifications = Subscription::open(netlink::ROUTE, libc::RTMGRP_LINK as u32)
            .context("cannot open a netlink socket")?;
        let (watched, devices) = find_interfaces(options)?;
        let mut this = Self {
            watched,
            attacher: Attacher::new(options)?,
            consume: options.consume,
            notifications,
            next_poll: Some(Instant::now() + POLL_INTERVAL),
            names: BTreeMap::new(),
            notices: Vec::new(),
            errors: Vec::new(),
        };
        if let Ok(count @ 1..) = filters::remove_abandoned() {
            this.notices.push(format!("removed tc filters that a killed rocemon left behind: {count}"));
        }
        this.attacher.prepare(object, &devices);

        let mut changes = Changes::default();
        if let Some(error) = this.follow(object, &devices, &[], &mut changes).into_iter().next() {
            return Err(error);
        }
        this.notices.append(&mut changes.notices);
        let deadline = Instant::now() + RESTART_TIMEOUT;
        for watched in this.watched.iter_mut().filter(|watched| watched.index().is_some()) {
            watched.status.up = watched.is_up_by(deadline);
            if !watched.status.up {
                this.notices
                    .push(format!("{} is down or has no carrier; waiting for it", watched.status.name));
            }
        }
        Ok(this)
    }

    /// Follows interfaces as they come and go. It is called often, so it costs little when nothing changed.
    pub fn refresh(&mut self, object: &mut Ebpf) -> Changes {
        let mut changes = Changes { notices: std::mem::take(&mut self.notices), outages: Vec::new() };
        let Some(next_poll) = self.next_poll else { return changes };
        let notified = self.notifications.drain();
        if notified.as_ref().is_some_and(Vec::is_empty) && Instant::now() < next_poll {
            return changes;
        }
        self.next_poll = Some(Instant::now() + POLL_INTERVAL);

        let changed = notified.iter().flatten().filter_map(Device::parse);
        let flapped: Vec<u32> = changed.filter(|device| !device.up).map(|device| device.index).collect();
        let devices: io::Result<Vec<_>> =
            self.watched.iter().map(|it| Device::named(&it.status.name)).collect();
        let errors = match devices.context("cannot read the state of the interfaces") {
            Ok(devices) => self.follow(object, &devices, &flapped, &mut changes),
            Err(error) => vec![error],
        };
        let errors: Vec<String> = errors.iter().map(|error| format!("{error:#}; trying again")).collect();
        changes.notices.extend(errors.iter().filter(|error| !self.errors.contains(error)).cloned());
        self.errors = errors;
        self.watched.iter_mut().for_each(|watched| watched.resume(&mut changes));
        changes
    }

    /// Stops listening, after a last reading of the drop counters. [`Attachments::interfaces`] is final then.
    pub fn release(&mut self) {
        if self.next_poll.take().is_some() {
            self.watched.iter_mut().for_each(Watched::release);
        }
    }

    pub fn interfaces(&self) -> Vec<Interface> {
        self.watched.iter().map(|watched| watched.status.clone()).collect()
    }

    /// The name of every interface index that has been attached to.
    pub fn names(&self) -> Vec<(u32, String)> {
        self.names.clone().into_iter().collect()
    }

    /// Brings each interface's hooks in line with its device, and returns what could not be done.
    fn follow(
        &mut self,
        object: &mut Ebpf,
        devices: &[Option<Device>],
        flapped: &[u32],
        changes: &mut Changes,
    ) -> Vec<anyhow::Error> {
        // Detach everywhere before attaching anywhere, since a renamed device can move to another watched name.
        for (watched, device) in self.watched.iter_mut().zip(devices) {
            let flapped = watched.index().is_some_and(|index| flapped.contains(&index));
            watched.observe(device.as_ref(), flapped, changes);
        }
        let present: Vec<&Device> = devices.iter().flatten().collect();
        let mut errors = Vec::new();
        for (watched, device) in self.watched.iter_mut().zip(devices) {
            let Some(device) = device else { continue };
            let attach = |coverage: &Coverage| {
                // `device` may have been read while our own XDP program was still attached.
                let current = Device::named(&device.name)?.filter(|current| current.index == device.index);
                self.attacher.attach(object, current.as_ref().unwrap_or(device), coverage)
            };
            errors.extend(
                watched.ensure_attached(Coverage::of(device, &present, self.consume), attach, changes).err(),
            );
            self.names.insert(device.index, watched.status.name.clone());
        }
        if self.names.len() > MAX_NAMES {
            self.names.retain(|index, _| present.iter().any(|device| device.index == *index));
        }
        errors
    }
}

/// Lists each interface once, even if the user gave it twice or under two of its names.
fn find_interfaces(options: &LiveOptions) -> Result<(Vec<Watched>, Vec<Option<Device>>)> {
    let (mut watched, mut devices) = (Vec::<Watched>::new(), Vec::<Option<Device>>::new());
    for name in &options.interfaces {
        let device = Device::named(name).with_context(|| format!("cannot look up interface {name:?}"))?;
        if device.is_none() && !options.wait {
            bail!("there is no interface {name:?}; this host has: {} (--wait waits for it)", list_devices()?);
        }
        let is_same = |other: &Device| device.as_ref().is_some_and(|device| device.index == other.index);
        if !watched.iter().any(|it| it.status.name == *name) && !devices.iter().flatten().any(is_same) {
            watched.push(Watched::new(name));
            devices.push(device);
        }
    }
    Ok((watched, devices))
}

fn list_devices() -> Result<String> {
    Ok(listed_up_to(MAX_LISTED, Device::all()?.iter().map(|it| it.name.escape_debug())))
}
