//! One interface that the user named, followed as devices of that name come and go.

use anyhow::{Context, Result};

use super::Changes;
use super::coverage::Coverage;
use super::device::Device;
use super::hooks::Hooks;
use crate::model::Interface;

pub struct Watched {
    /// What the snapshot says of it.
    pub status: Interface,
    /// The device of this name as last seen.
    device: Option<Device>,
    hooks: Option<(Coverage, Hooks)>,
    drop_counter: Option<u64>,
}

impl Watched {
    pub fn new(name: &str) -> Self {
        let status = Interface { name: name.to_owned(), ..Interface::default() };
        Self { status, device: None, hooks: None, drop_counter: None }
    }

    pub fn index(&self) -> Option<u32> {
        self.device.as_ref().map(|device| device.index)
    }

    /// Takes in the device's present state. `dipped` says that it was down at some moment since the last look.
    pub fn observe(&mut self, now: Option<&Device>, dipped: bool, changes: &mut Changes) {
        let before = std::mem::replace(&mut self.device, now.cloned());
        match (before, now) {
            (Some(before), Some(now)) if before.index == now.index => {
                if !now.up {
                    self.lose("is down", changes);
                } else if dipped || before.carrier_changes != now.carrier_changes {
                    self.lose("was down for a moment", changes);
                }
                if self.hooks.as_ref().is_some_and(|(_, hooks)| hooks.were_removed(now)) {
                    self.lose("had the probe removed by another program", changes);
                    self.let_go();
                }
            }
            (Some(_), _) => {
                self.status.outages += u64::from(std::mem::take(&mut self.status.up));
                self.announce("is gone; waiting for it to come back", changes);
                self.let_go();
                self.drop_counter = None;
            }
            (None, _) => {}
        }
        self.count_drops();
    }

    /// Attaches the probe, unless it is attached in this way already.
    pub fn cover(
        &mut self,
        coverage: Coverage,
        attach: impl FnOnce(&Coverage) -> Result<Hooks>,
        changes: &mut Changes,
    ) -> Result<()> {
        if self.hooks.as_ref().is_some_and(|(present, _)| *present == coverage) {
            return Ok(());
        }
        changes.blind |= self.hooks.is_some();
        self.let_go();
        let name = &self.status.name;
        let attached = attach(&coverage).with_context(|| format!("cannot watch {name}"));
        let hooks = attached.inspect_err(|_| self.status.up = false)?;
        changes.notices.extend(hooks.warning.iter().map(|warning| format!("{name}: {warning}")));
        self.status.mode = Some(hooks.mode.clone());
        self.status.reason = hooks.reason.clone();
        self.hooks = Some((coverage, hooks));
        Ok(())
    }

    /// Says so if frames reach the probe now and did not before.
    pub fn resume(&mut self, changes: &mut Changes) {
        let is_up = self.device.as_ref().is_some_and(|device| device.up);
        if let Some(mode) = self.status.mode.as_ref().filter(|_| is_up && !self.status.up) {
            let mode = self.status.reason.as_ref().map_or(mode.clone(), |reason| format!("{mode}: {reason}"));
            changes.notices.push(format!("{0} is up; listening on {0} ({mode})", self.status.name));
            changes.blind = true;
            self.status.up = true;
        }
    }

    /// Detaches for good. The status stays as it was, for the report.
    pub fn release(&mut self) {
        let same = |device: &Device| Some(device.index) == self.index();
        self.device = Device::named(&self.status.name).ok().flatten().filter(same);
        self.count_drops();
        self.hooks = None;
    }

    fn lose(&mut self, how: &str, changes: &mut Changes) {
        if std::mem::take(&mut self.status.up) {
            self.status.outages += 1;
            self.announce(how, changes);
        }
    }

    fn announce(&self, event: &str, changes: &mut Changes) {
        changes.notices.push(format!("{} {event}", self.status.name));
        changes.blind = true;
    }

    fn let_go(&mut self) {
        (self.hooks, self.status.mode, self.status.reason) = (None, None, None);
    }

    fn count_drops(&mut self) {
        let Some(now) = self.device.as_ref().and_then(Device::drops) else { return };
        // Some drivers restart their counters with the link.
        self.status.device_drops += now.saturating_sub(self.drop_counter.replace(now).unwrap_or(now));
    }
}
