//! A Debian kernel, unpacked without being installed.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools;

/// For the shared folders, then for the tests.
const MODULES: [&str; 12] = [
    "virtio_pci",
    "9pnet_virtio",
    "9p",
    "veth",
    "tun",
    "bridge",
    "macvlan",
    "sch_ingress",
    "cls_bpf",
    "crc32_generic",
    "ib_uverbs",
    "rdma_rxe",
];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Kernel {
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
}

pub struct Image {
    pub release: String,
    pub kernel: PathBuf,
    /// Named so that they sort in the order to load them in.
    pub modules: PathBuf,
}

impl Kernel {
    /// Debian 12's name for the latest of this series.
    fn metapackage(self) -> &'static str {
        match self {
            Self::Linux6_1 => "linux-image-amd64",
            Self::Linux6_12 => "linux-image-6.12-amd64",
        }
    }

    /// Downloads it once, into `target/kernels`.
    pub fn image(self, shell: &Shell) -> Result<Image> {
        self.try_image(shell).or_else(|error| {
            if !tools::is_root(shell) {
                return Err(error.context("the package lists may be old; run: sudo apt-get update"));
            }
            cmd!(shell, "apt-get update -qq").run()?;
            self.try_image(shell)
        })
    }

    fn try_image(self, shell: &Shell) -> Result<Image> {
        let metapackage = self.metapackage();
        let release = cmd!(shell, "apt-cache depends {metapackage}")
            .read()?
            .lines()
            .find_map(|line| Some(line.split_once("Depends: linux-image-")?.1.to_owned()))
            .with_context(|| {
                format!("apt knows no package {metapackage}; this task needs Debian 12 on x86-64")
            })?;
        let folder = shell.create_dir("target/kernels")?.join(&release);
        let list = MODULES.join("\n");
        if shell.read_file(folder.join("complete")).ok().as_ref() != Some(&list) {
            shell.remove_path(&folder)?;
            unpack(shell, &release, &folder)?;
            shell.write_file(folder.join("complete"), list)?;
        }
        Ok(Image { release, kernel: folder.join("vmlinuz"), modules: folder.join("modules") })
    }
}

fn unpack(shell: &Shell, release: &str, folder: &Path) -> Result<()> {
    let modules = shell.create_dir(folder.join("modules"))?;
    let scratch = tempfile::tempdir_in(folder)?;
    let _inside = shell.push_dir(scratch.path());
    cmd!(shell, "apt-get download -qq -o APT::Sandbox::User=root linux-image-{release}").run()?;
    let package = shell.read_dir(".")?.pop().context("apt-get downloaded nothing")?;
    cmd!(shell, "dpkg-deb --extract {package} .").quiet().run()?;
    shell.copy_file(format!("boot/vmlinuz-{release}"), folder.join("vmlinuz"))?;

    cmd!(shell, "/sbin/depmod --basedir . {release}").quiet().run()?;
    let wanted = MODULES;
    let order =
        cmd!(shell, "/sbin/modprobe --dirname . --set-version {release} --show-depends --all {wanted...}");
    let order = order.read()?;
    let mut seen = Vec::new();
    for path in order.lines().filter_map(|line| line.strip_prefix("insmod ")).map(str::trim) {
        if !seen.contains(&path) {
            let module = cmd!(shell, "xz --decompress --force --stdout {path}").output()?.stdout;
            shell.write_file(modules.join(format!("{:02}.ko", seen.len())), module)?;
            seen.push(path);
        }
    }
    Ok(())
}
