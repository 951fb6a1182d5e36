//! One interface that the user named, followed as devices of that name come and go.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Changes;
use super::coverage::Coverage;
use super::device::Device;
use super::drops::Drops;
use super::hooks::Hooks;
use crate::model::Interface;

pub struct Watched {
    /// Its entry in the snapshot.
    pub status: Interface,
    /// The device of this name as last seen.
    device: Option<Device>,
    hooks: Option<(Coverage, Hooks)>,
    drops: Drops,
    /// Attaching XDP made the driver drop the carrier, and no poll has found it back yet.
    is_restarting: bool,
}

impl Watched {
    pub fn new(name: &str) -> Self {
        let status = Interface { name: name.to_owned(), ..Interface::default() };
        Self { status, device: None, hooks: None, drops: Drops::default(), is_restarting: false }
    }

    pub fn index(&self) -> Option<u32> {
        self.device.as_ref().map(|device| device.index)
    }

    /// Records the device's current state. `flapped` says that it was down at some moment since the last poll.
    pub fn observe(&mut self, now: Option<&Device>, flapped: bool, changes: &mut Changes) {
        let before = std::mem::replace(&mut self.device, now.cloned());
        match (before, now) {
            (Some(before), Some(now)) if before.index == now.index => {
                if self.is_restarting {
                    self.is_restarting = !now.up;
                    self.status.up &= now.up;
                } else if !now.up {
                    self.start_outage("is down", changes);
                } else if flapped || before.carrier_changes != now.carrier_changes {
                    self.start_outage("was down for a moment", changes);
                }
                if self.hooks.as_ref().is_some_and(|(_, hooks)| hooks.were_removed(now)) {
                    self.start_outage("had the probe removed by another program", changes);
                    self.detach();
                }
            }
            (Some(_), _) => {
                self.status.outages += u64::from(std::mem::take(&mut self.status.up));
                self.notify("is gone; waiting for it to come back", changes);
                self.detach();
                self.drops.forget_device();
                self.is_restarting = false;
            }
            (None, _) => {}
        }
        self.count_drops();
    }

    /// Attaches the probe, unless it is attached in this way already.
    pub fn ensure_attached(
        &mut self,
        coverage: Coverage,
        attach: impl FnOnce(&Coverage) -> Result<Hooks>,
        changes: &mut Changes,
    ) -> Result<()> {
        if self.hooks.as_ref().is_some_and(|(present, _)| *present == coverage) {
            return Ok(());
        }
        changes.outages.extend(self.hooks.is_some().then(|| self.status.name.clone()));
        self.detach();
        let name = &self.status.name;
        let attached = attach(&coverage).with_context(|| format!("cannot watch {name}"));
        let hooks = attached.inspect_err(|_| self.status.up = false)?;
        changes.notices.extend(hooks.warning.iter().map(|warning| format!("{name}: {warning}")));
        self.status.mode = Some(hooks.mode.clone());
        self.status.reason = hooks.reason.clone();
        if let Some(Ok(Some(now))) = hooks.is_xdp().then(|| Device::named(name)) {
            self.note_restart(now);
        }
        self.hooks = Some((coverage, hooks));
        Ok(())
    }

    /// Many drivers drop the carrier inside the call that attaches XDP. `now` is the device just after it.
    fn note_restart(&mut self, now: Device) {
        let Some(before) = self.device.as_ref().filter(|before| before.index == now.index) else { return };
        if before.up && (!now.up || now.carrier_changes != before.carrier_changes) {
            (self.device, self.is_restarting) = (Some(now), true);
        }
    }

    /// Whether it is up. If attaching took the carrier away, this waits for it until `deadline`.
    pub fn is_up_by(&mut self, deadline: Instant) -> bool {
        let is_up = |this: &Self| this.device.as_ref().is_some_and(|device| device.up);
        while self.is_restarting && !is_up(self) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(20));
            let now = Device::named(&self.status.name).ok().flatten();
            let Some(now) = now.filter(|now| Some(now.index) == self.index()) else { break };
            self.device = Some(now);
        }
        is_up(self)
    }

    /// Ends an outage, with a notice, if frames can reach the probe again.
    pub fn resume(&mut self, changes: &mut Changes) {
        let is_up = self.device.as_ref().is_some_and(|device| device.up);
        if let Some(mode) = self.status.mode.as_ref().filter(|_| is_up && !self.status.up) {
            let mode = self.status.reason.as_ref().map_or(mode.clone(), |reason| format!("{mode}: {reason}"));
            changes.notices.push(format!("{0} is up; listening on {0} ({mode})", self.status.name));
            changes.outages.push(self.status.name.clone());
            self.status.up = true;
        }
    }

    /// Detaches at the end of the run. The status stays as it was, for the report.
    pub fn release(&mut self) {
        let same = |device: &Device| Some(device.index) == self.index();
        self.device = Device::named(&self.status.name).ok().flatten().filter(same);
        self.count_drops();
        self.hooks = None;
    }

    fn start_outage(&mut self, how: &str, changes: &mut Changes) {
        if std::mem::take(&mut self.status.up) {
            self.status.outages += 1;
            self.notify(how, changes);
        }
    }

    fn notify(&self, event: &str, changes: &mut Changes) {
        changes.notices.push(format!("{} {event}", self.status.name));
        changes.outages.push(self.status.name.clone());
    }

    fn detach(&mut self) {
        (self.hooks, self.status.mode, self.status.reason) = (None, None, None);
    }

    fn count_drops(&mut self) {
        if let Some(device) = &self.device {
            self.status.device_drops = self.drops.update(device);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port(up: bool, carrier_changes: u32) -> Device {
        let mut device = Device::default();
        (device.up, device.carrier_changes) = (up, carrier_changes);
        device
    }

    /// No virtual device drops its carrier for XDP. mlx5 has it back when the call returns, and ice seconds later.
    #[test]
    fn the_carrier_drop_of_attaching_is_no_outage_but_the_next_one_is() {
        for after_attaching in [port(true, 2), port(false, 1)] {
            let (mut watched, mut changes) = (Watched::new("eth1"), Changes::default());
            watched.observe(Some(&port(true, 0)), false, &mut changes);
            (watched.status.mode, watched.status.up) = (Some("native XDP".to_owned()), true);
            watched.note_restart(after_attaching.clone());
            for device in [after_attaching, port(true, 2)] {
                watched.observe(Some(&device), watched.is_restarting, &mut changes);
                watched.resume(&mut changes);
            }
            assert_eq!((watched.status.outages, watched.status.up), (0, true));
            watched.observe(Some(&port(true, 4)), false, &mut changes);
            assert_eq!(watched.status.outages, 1);
        }
    }
}
