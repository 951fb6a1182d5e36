//! Attaches the probe to one device, in the fastest mode that the device supports.

use anyhow::{Context, Result, anyhow, bail, ensure};
use aya::Ebpf;
use aya::programs::links::FdLink;
use aya::programs::tc::TcAttachOptions;
use aya::programs::{LinkOrder, ProgramError, SchedClassifier, TcAttachType, XdpMode};

use super::coverage::Coverage;
use super::device::{Device, Framing};
use super::filters::Filter;
use super::promiscuous::{Membership, PacketSocket};
use super::refusal::{self, KernelLog};
use crate::host::{Tree, in_use};
use crate::source::datapath::{Entry, Programs, told_kernel_lacks};
use crate::source::{AttachMode, LiveOptions};

/// Above this, native XDP may need frags. It is what ice and i40e fit in a buffer of 3,072 bytes; mlx5, bnxt and veth
/// go up to about 3,500.
pub const MAX_SINGLE_BUFFER_MTU: u32 = 3046;
const XDP_TAKEN: &str = "another XDP program is attached";

enum Hook {
    Xdp { _link: FdLink },
    Tcx { _link: FdLink },
    Filter(Filter),
}

/// The links and filters that attach the probe to one device. Dropping it leaves the device as it was found.
pub struct Hooks {
    pub mode: String,
    /// Why the mode is not native XDP.
    pub reason: Option<String>,
    /// What these hooks will miss.
    pub warning: Option<String>,
    // Dropped before `incoming`, which may have made the qdisc and removes it if it is empty.
    outgoing: Option<Hook>,
    incoming: Option<Hook>,
    _promiscuous: Option<Membership>,
}

impl Hooks {
    pub fn is_xdp(&self) -> bool {
        matches!(self.incoming, Some(Hook::Xdp { .. }))
    }

    /// Whether another program has removed the probe from the device.
    pub fn were_removed(&self, device: &Device) -> bool {
        self.incoming.iter().chain(&self.outgoing).any(|hook| match hook {
            Hook::Xdp { .. } => !device.has_xdp,
            Hook::Tcx { .. } => false,
            Hook::Filter(filter) => filter.was_removed(),
        })
    }
}

pub struct Attacher {
    mode: AttachMode,
    tree: Tree,
    programs: Programs,
    packet_socket: PacketSocket,
}

impl Attacher {
    pub fn new(options: &LiveOptions) -> Result<Self> {
        Ok(Self {
            mode: options.mode,
            tree: options.tree.clone(),
            programs: Programs { verifier_log: options.verifier_log },
            packet_socket: PacketSocket::open()
                .context("cannot open a packet socket for promiscuous mode")?,
        })
    }

    /// Loads now what these devices will need, since loading takes privileges that attaching does not.
    /// A device that is absent could be of any kind, so it needs every program.
    pub fn prepare(&self, object: &mut Ebpf, devices: &[Option<Device>]) {
        let any_absent = devices.iter().any(Option::is_none);
        let mut entries: Vec<Entry> = devices.iter().flatten().map(tc_entry).collect();
        if any_absent {
            entries.extend([Entry::Tc, Entry::TcWithoutEthernet]);
        }
        let xdp = self.mode != AttachMode::Tc
            && (any_absent || devices.iter().flatten().any(|device| self.check_xdp(device).is_ok()));
        Programs::preload(object, xdp, &entries);
        if xdp && any_absent {
            // Picks the XDP program for this kernel. If that fails, the error recurs when the device appears.
            let _ = self.programs.xdp(object);
        }
    }

    pub fn attach(&self, object: &mut Ebpf, device: &Device, coverage: &Coverage) -> Result<Hooks> {
        let promiscuous =
            (device.framing == Framing::Ethernet).then(|| self.packet_socket.make_promiscuous(device.index));
        let mut hooks = Hooks {
            mode: "native XDP".to_owned(),
            reason: None,
            warning: None,
            outgoing: None,
            incoming: None,
            _promiscuous: promiscuous.transpose().context("cannot make it promiscuous")?,
        };
        if let Coverage::Through(other) = coverage {
            hooks.mode = format!("through {other}");
            hooks.reason = Some(format!("its frames also cross {other}, and are counted once, there"));
            return Ok(hooks);
        }

        if self.mode != AttachMode::Tc {
            match self.attach_xdp(object, device) {
                Ok(hook) => hooks.incoming = Some(hook),
                Err(reason) if self.mode == AttachMode::Xdp => bail!("no native XDP: {reason:#}"),
                Err(reason) => hooks.reason = Some(format!("{reason:#}")),
            }
        }
        if hooks.incoming.is_none() {
            hooks.mode = "tc".to_owned();
            hooks.incoming = Some(self.attach_tc(object, device, TcAttachType::Ingress)?);
        }
        if *coverage == Coverage::BothWays {
            match self.attach_tc(object, device, TcAttachType::Egress) {
                Ok(hook) => hooks.outgoing = Some(hook),
                Err(error) => hooks.warning = Some(format!("outgoing frames are not watched: {error:#}")),
            }
        }
        Ok(hooks)
    }

    fn check_xdp(&self, device: &Device) -> Result<()> {
        ensure!(device.framing != Framing::Bare, "the device has no Ethernet header");
        ensure!(device.framing != Framing::Loopback, "loopback has no native XDP");
        ensure!(!device.has_xdp, XDP_TAKEN);
        // Asked at each attachment, since a port that was waited for may be in use when it comes.
        if self.mode == AttachMode::Auto
            && let Some(usage) = in_use::use_of(device, &self.tree)?
        {
            bail!(in_use::why_not_xdp(&usage));
        }
        Ok(())
    }

    fn attach_xdp(&self, object: &mut Ebpf, device: &Device) -> Result<Hook> {
        self.check_xdp(device)?;
        let (program, has_frags) = self.programs.xdp(object)?;
        let log = KernelLog::from_now();
        let id = program.attach_to_if_index(device.index, XdpMode::Driver).map_err(|error| {
            why_not_xdp(error, device, has_frags, || {
                log.about(&device.name).or_else(|| refusal::over_netlink(program, device))
            })
        })?;
        // Aya may fall back to a netlink attachment, which would outlive a killed process. Converting the link
        // fails for that kind, and detaches it.
        let link = program.take_link(id)?.try_into().ok().context("this kernel has no XDP links")?;
        Ok(Hook::Xdp { _link: link })
    }

    fn attach_tc(&self, object: &mut Ebpf, device: &Device, direction: TcAttachType) -> Result<Hook> {
        let program: &mut SchedClassifier = self.programs.entry(object, tc_entry(device))?.try_into()?;
        if !told_kernel_lacks("tcx") {
            // Go first, since a program that gives a frame its final verdict hides it from later programs.
            let first = TcAttachOptions::TcxOrder(LinkOrder::first());
            match program.attach_with_options(&device.name, direction, first) {
                Ok(id) => return Ok(Hook::Tcx { _link: program.take_link(id)?.try_into()? }),
                Err(error) if error_code(&error) == Some(libc::EINVAL) => {}
                Err(error) => return Err(error).context("cannot attach to tc"),
            }
        }
        Filter::add(program, device, direction).map(Hook::Filter)
    }
}

fn tc_entry(device: &Device) -> Entry {
    if device.framing == Framing::Bare { Entry::TcWithoutEthernet } else { Entry::Tc }
}

fn why_not_xdp(
    error: ProgramError,
    device: &Device,
    has_frags: bool,
    drivers_reason: impl FnOnce() -> Option<String>,
) -> anyhow::Error {
    let (mtu, is_jumbo) = (device.mtu, device.mtu > MAX_SINGLE_BUFFER_MTU);
    let code = error_code(&error);
    if matches!(code, Some(libc::EBUSY | libc::EEXIST)) {
        return anyhow!(XDP_TAKEN);
    } else if is_jumbo && !has_frags {
        return anyhow!("XDP at MTU {mtu} needs frags, which came with Linux 5.18");
    }
    let error = match error {
        ProgramError::SyscallError(error) => error.io_error.into(),
        other => anyhow::Error::from(other),
    };
    // A driver that ran out of memory has restarted its queues once already, so it is not asked again.
    match (code, (code != Some(libc::ENOMEM)).then(drivers_reason).flatten()) {
        (_, Some(reason)) if reason.contains(refusal::NO_XDP) => anyhow!("the driver has no native XDP"),
        (_, Some(reason)) => anyhow!("the driver refused XDP: {reason}"),
        (Some(libc::EOPNOTSUPP), _) => anyhow!("the driver has no native XDP as it is set up, at MTU {mtu}"),
        _ => anyhow!("the driver refused XDP at MTU {mtu}: {error:#}; dmesg may say why"),
    }
}

fn error_code(error: &ProgramError) -> Option<i32> {
    match error {
        ProgramError::SyscallError(error) => error.io_error.raw_os_error(),
        _ => None,
    }
}
