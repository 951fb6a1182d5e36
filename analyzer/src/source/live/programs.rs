//! Loading the probe's entry points. Each costs a pass of the verifier, so only those in use are loaded.

use anyhow::{Context, Result, anyhow};
use aya::Ebpf;
use aya::programs::{Program, ProgramError, SchedClassifier, Xdp};

use super::device::Framing;
use super::told_kernel_lacks;

const XDP: &str = "rocemon_xdp";
/// For kernels before 5.18, whose XDP takes a frame only if it fits one buffer.
const XDP_WITHOUT_FRAGS: &str = "rocemon_xdp_flat";
/// Both tc programs' names start with this one's.
pub const TC: &str = "rocemon_tc";
const TC_WITHOUT_ETHERNET: &str = "rocemon_tc_ip";

pub struct Programs {
    pub verifier_log: bool,
}

impl Programs {
    /// Loads the tc programs for `framings`, and the XDP one if asked, side by side to shorten start-up.
    /// A refusal is left for [`Programs::xdp`] or [`Programs::tc`] to report.
    pub fn preload(object: &mut Ebpf, xdp: bool, framings: &[Framing]) {
        let is_wanted = |name: &str| {
            xdp && name == preferred_xdp() || framings.iter().any(|&framing| name == tc_name(framing))
        };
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

    pub fn tc<'a>(&self, object: &'a mut Ebpf, framing: Framing) -> Result<&'a mut SchedClassifier> {
        Ok(self.loaded(object, tc_name(framing))?.try_into()?)
    }

    fn loaded<'a>(&self, object: &'a mut Ebpf, name: &str) -> Result<&'a mut Program> {
        let program = object.program_mut(name).with_context(|| format!("the probe has no program {name}"))?;
        load(program).map_err(|error| explain_refusal(name, error, self.verifier_log))?;
        Ok(program)
    }
}

fn preferred_xdp() -> &'static str {
    if told_kernel_lacks("frags") { XDP_WITHOUT_FRAGS } else { XDP }
}

fn tc_name(framing: Framing) -> &'static str {
    if framing == Framing::Bare { TC_WITHOUT_ETHERNET } else { TC }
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
pub fn explain_refusal(program: &str, error: ProgramError, verifier_log: bool) -> anyhow::Error {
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
        Some(verdict) => format!("{verdict} (--verifier-log shows more)"),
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
        assert_eq!(cause(&error, LOG, false), "invalid func unknown#189 (--verifier-log shows more)");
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
