//! Loading the probe's entry points. Each costs a pass of the verifier, so only those in use are loaded.

use anyhow::{Context, Result, anyhow};
use aya::Ebpf;
use aya::programs::{Program, ProgramError, Xdp};

/// The probe's entry points, but for XDP's two, between which [`Programs::xdp`] chooses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entry {
    Tc,
    TcWithoutEthernet,
    Command,
}

impl Entry {
    /// Both tc programs' names start with that of [`Entry::Tc`].
    pub fn name(self) -> &'static str {
        match self {
            Self::Tc => "rocemon_tc",
            Self::TcWithoutEthernet => "rocemon_tc_ip",
            Self::Command => "rocemon_command",
        }
    }
}

const XDP: &str = "rocemon_xdp";
/// For kernels before 5.18, whose XDP takes a frame only if it fits one buffer.
const XDP_WITHOUT_FRAGS: &str = "rocemon_xdp_flat";

#[derive(Default)]
pub struct Programs {
    pub verifier_log: bool,
}

impl Programs {
    /// Loads `entries`, and the XDP program if asked, side by side to shorten start-up.
    /// A refusal is left for [`Programs::xdp`] or [`Programs::entry`] to report.
    pub fn preload(object: &mut Ebpf, xdp: bool, entries: &[Entry]) {
        let is_wanted =
            |name: &str| xdp && name == preferred_xdp() || entries.iter().any(|entry| name == entry.name());
        std::thread::scope(|scope| {
            for (_, program) in object.programs_mut().filter(|(name, _)| is_wanted(name)) {
                // Without a thread the program is merely loaded later.
                let _ = std::thread::Builder::new().spawn_scoped(scope, || load(program).is_ok());
            }
        });
    }

    /// The best XDP program this kernel takes, and whether it handles frames of several buffers.
    pub fn xdp<'a>(&self, object: &'a mut Ebpf) -> Result<(&'a mut Xdp, bool)> {
        // Distributions backport frags, so the kernel is asked and not its version. One that does not know the
        // flag refuses before its verifier has said anything.
        let name = match object.program_mut(preferred_xdp()).map(load) {
            Some(Err(ProgramError::LoadError { io_error, verifier_log }))
                if io_error.raw_os_error() == Some(libc::EINVAL) && verifier_log.to_string().is_empty() =>
            {
                XDP_WITHOUT_FRAGS
            }
            Some(Err(error)) => return Err(explain_refusal(preferred_xdp(), error, self.verifier_log)),
            _ => preferred_xdp(),
        };
        Ok((self.loaded(object, name)?.try_into()?, name == XDP))
    }

    pub fn entry<'a>(&self, object: &'a mut Ebpf, entry: Entry) -> Result<&'a mut Program> {
        self.loaded(object, entry.name())
    }

    fn loaded<'a>(&self, object: &'a mut Ebpf, name: &str) -> Result<&'a mut Program> {
        let program = object.program_mut(name).with_context(|| format!("the probe has no program {name}"))?;
        load(program).map_err(|error| explain_refusal(name, error, self.verifier_log))?;
        Ok(program)
    }
}

/// Tests force rare paths with `ROCEMON_KERNEL_LACKS`, a list of `frags`, `tcx`, `first-buffer` and `ring-space`.
pub fn told_kernel_lacks(feature: &str) -> bool {
    std::env::var("ROCEMON_KERNEL_LACKS").is_ok_and(|list| list.split(',').any(|item| item == feature))
}

fn preferred_xdp() -> &'static str {
    xdp_name(!told_kernel_lacks("frags"))
}

pub fn xdp_name(has_frags: bool) -> &'static str {
    if has_frags { XDP } else { XDP_WITHOUT_FRAGS }
}

fn load(program: &mut Program) -> Result<(), ProgramError> {
    match program {
        _ if program.fd().is_ok() => Ok(()),
        Program::Xdp(program) => program.load(),
        Program::SchedClassifier(program) => program.load(),
        _ => Err(ProgramError::UnexpectedProgramType),
    }
}

/// Why the kernel would not load `program`, in one line; with `verifier_log`, the whole log follows it.
fn explain_refusal(program: &str, error: ProgramError, verifier_log: bool) -> anyhow::Error {
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    let refused = format!("Linux {kernel} refused the probe's program {program}");
    let ProgramError::LoadError { io_error, verifier_log: log } = error else {
        return anyhow!("{refused}: {:#}", anyhow::Error::from(error));
    };
    anyhow!("{refused}: {}", cause(&io_error, &log.to_string(), verifier_log))
}

fn cause(error: &std::io::Error, log: &str, with_log: bool) -> String {
    let is_statistics = |line: &str| {
        ["processed ", "verification time", "stack depth", "subprog "].iter().any(|s| line.starts_with(s))
    };
    match log.lines().map(str::trim).rfind(|line| !line.is_empty() && !is_statistics(line)) {
        Some(verdict) if with_log => format!("{verdict}\nThe verifier's log:\n{}", log.trim_end()),
        // Other commands load the probe too, and only `live` has the flag.
        Some(verdict) => format!("{verdict} (`rocemon live --verifier-log` shows more)"),
        None if matches!(error.raw_os_error(), Some(libc::EPERM | libc::EACCES)) => {
            format!("{error}; a seccomp filter, SELinux or AppArmor may forbid the bpf system call")
        }
        None => format!("{error}; rocemon needs Linux 5.15 or later, built with BPF"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "0: (b7) r0 = 2\n1: (85) call unknown#189\ninvalid func unknown#189\n\
        verification time 31 usec\nstack depth 0\nprocessed 2 insns (limit 1000000) max_states_per_insn 0\n";

    #[test]
    fn a_refusal_is_the_verifiers_verdict_and_the_log_only_on_request() {
        let error = std::io::Error::from_raw_os_error(libc::EINVAL);
        assert_eq!(
            cause(&error, LOG, false),
            "invalid func unknown#189 (`rocemon live --verifier-log` shows more)"
        );
        let long = cause(&error, LOG, true);
        assert!(long.starts_with("invalid func unknown#189\n") && long.ends_with(LOG.trim_end()), "{long}");
    }

    #[test]
    fn a_refusal_without_a_log_names_what_usually_causes_it() {
        let cause_of = |code| cause(&std::io::Error::from_raw_os_error(code), "", true);
        assert!(cause_of(libc::EPERM).contains("seccomp"));
        assert!(cause_of(libc::ENOSYS).contains("Linux 5.15"));
    }
}
