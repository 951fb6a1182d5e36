//! Runs one shell script in a virtual machine that has no network and can write to none of the host's files.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::image::Image;

/// What the kernel logs on a crash. Its warnings of late timers are left out, since emulation causes those.
const KERNEL_COMPLAINTS: [&str; 3] = ["kernel BUG", "BUG: kernel", "Oops:"];

const MAX_BOOTS: usize = 3;

pub struct Guest<'a> {
    pub image: &'a Image,
    /// Folders that it sees at their own paths, besides `/usr`.
    pub shares: &'a [PathBuf],
    pub time_limit: Duration,
}

impl Guest<'_> {
    /// The script's output goes to ours. Fails unless the script succeeds.
    pub fn run(&self, shell: &Shell, script: &str) -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let (initrd, job) = (self.make_initrd(shell, scratch.path())?, scratch.path().join("job"));
        let shares = [&[PathBuf::from("/usr")], self.shares].concat();
        let lines: String = shares.iter().map(|folder| format!("{}\n", folder.display())).collect();
        shell.write_file(job.join("shares"), lines)?;
        shell.write_file(job.join("run"), format!("(\n{script}\n)\necho $? >/job/status\n"))?;

        let mut folders = virtfs("job", &job, "off").to_vec();
        for (number, folder) in shares.iter().enumerate() {
            folders.extend(virtfs(&format!("share{number}"), folder, "on"));
        }
        let (kernel, seconds) = (&self.image.kernel, self.time_limit.as_secs().to_string());
        let boot = "console=ttyS0 loglevel=1 mitigations=off no_timer_check cryptomgr.notests panic=-1";
        // Always emulated: it then behaves the same wherever it runs, and nested KVM is often broken.
        let ran = cmd!(
            shell,
            "timeout --foreground {seconds} qemu-system-x86_64 -accel tcg,thread=multi -cpu Nehalem -smp 2 -m 2048
             -nodefaults -display none -no-reboot -serial stdio -kernel {kernel} -initrd {initrd} -append {boot}
             {folders...}"
        );
        let ran = ran.quiet();
        // With two emulated CPUs, one now and then runs code that the kernel is patching, at boot or for a hook, and it
        // panics on `int3`. A test that fails leaves a status, and is not run again.
        for _ in 0..MAX_BOOTS {
            ran.run().with_context(|| format!("QEMU failed, or took over {seconds} s"))?;
            if shell.path_exists(job.join("status")) {
                break;
            }
            eprintln!("Linux {}: the guest crashed", self.image.release);
        }

        let status = shell.read_file(job.join("status")).context("the guest crashed")?;
        let log = shell.read_file(job.join("dmesg")).unwrap_or_default();
        ensure!(!KERNEL_COMPLAINTS.iter().any(|words| log.contains(words)), "the kernel complained:\n{log}");
        ensure!(status.trim() == "0", "exit status {}", status.trim());
        Ok(())
    }

    fn make_initrd(&self, shell: &Shell, scratch: &Path) -> Result<PathBuf> {
        let root = shell.create_dir(scratch.join("root"))?;
        let _inside = shell.push_dir(&root);
        for name in ["dev", "proc", "run", "sys", "tmp"] {
            shell.create_dir(name)?;
        }
        for name in ["bin", "lib", "lib64", "sbin"] {
            symlink(format!("usr/{name}"), root.join(name))?;
        }
        shell.copy_file("/bin/busybox", "busybox")?;
        shell.write_file("init", include_str!("init.sh"))?;
        shell.write_file("etc/passwd", "root:x:0:0::/tmp:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")?;
        shell.write_file("etc/group", "root:x:0:\nnogroup:x:65534:\n")?;
        let (modules, initrd) = (&self.image.modules, scratch.join("initrd"));
        cmd!(shell, "cp -r {modules} modules").quiet().run()?;
        cmd!(shell, "chmod 755 . init").quiet().run()?;
        let files = cmd!(shell, "find .").read()?;
        cmd!(shell, "cpio --quiet --create --format=newc --owner=0:0 -O {initrd}")
            .stdin(files)
            .quiet()
            .run()?;
        Ok(initrd)
    }
}

fn virtfs(tag: &str, folder: &Path, read_only: &str) -> [String; 2] {
    let path = folder.display().to_string().replace(',', ",,");
    let options = format!("security_model=none,multidevs=remap,readonly={read_only}");
    ["-virtfs".to_owned(), format!("local,path={path},mount_tag={tag},{options}")]
}
