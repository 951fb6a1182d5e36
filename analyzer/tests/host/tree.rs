//! Small made-up copies of a host's files.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rocemon_testkit::process::rocemon;
use tempfile::TempDir;

use crate::output::{self, Output};

pub const PORT_0: &str = "sys/class/infiniband/mlx5_0/ports/1";
pub const PORT_1: &str = "sys/class/infiniband/mlx5_1/ports/1";
pub const IPOIB_ADDRESS: &str = "00:00:01:48:fe:80:00:00:00:00:00:00:00:15:5d:ff:fd:33:ff";

pub struct Tree(TempDir);

impl Tree {
    /// A host with one ordinary NIC.
    pub fn plain() -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        tree.set("proc/sys/kernel", &[("osrelease", "6.8.0-45-generic")]);
        tree.interface("eno1", 1, "02:00:00:00:00:01", 1500);
        tree
    }

    /// `mlx5_0` on `ens0`, and so on, all at 100 Gb/s.
    pub fn mlx5(cards: u8) -> Self {
        let tree = Self::plain();
        for card in 0..cards {
            let (device, interface) = (format!("mlx5_{card}"), format!("ens{card}"));
            tree.interface(&interface, 1, &format!("02:00:00:00:01:{card:02x}"), 9000);
            tree.set(&format!("sys/class/net/{interface}/device"), &[("uevent", "DRIVER=mlx5_core")]);
            tree.roce_port(&device, &interface);
        }
        tree
    }

    /// Two InfiniBand ports whose IPoIB addresses end in `1d` and `1e`.
    pub fn ipoib() -> Self {
        let tree = Self::plain();
        for (card, last) in [(0, "1d"), (1, "1e")] {
            tree.interface(&format!("ib{card}"), 32, &format!("{IPOIB_ADDRESS}:{last}"), 2044);
            let port = tree.port(&format!("mlx5_{card}"), "InfiniBand");
            let gid = format!("fe80:0000:0000:0000:0015:5dff:fd33:ff{last}");
            tree.set(&port, &[("gids/0", &gid), ("gids/1", "fe80:0000:0000:0000:0000:0000:0000:0000")]);
        }
        tree
    }

    pub fn interface(&self, name: &str, link_type: u16, address: &str, mtu: u32) {
        let (link_type, mtu) = (link_type.to_string(), mtu.to_string());
        let files = [("type", &*link_type), ("address", address), ("mtu", &mtu), ("operstate", "up")];
        self.set(&format!("sys/class/net/{name}"), &files);
    }

    fn port(&self, device: &str, link_layer: &str) -> String {
        let port = format!("sys/class/infiniband/{device}/ports/1");
        self.set(&port, &[("state", "4: ACTIVE"), ("phys_state", "5: LinkUp"), ("link_layer", link_layer)]);
        self.set(&port, &[("rate", "100 Gb/sec (4X EDR)"), ("hw_counters/packet_seq_err", "0")]);
        port
    }

    pub fn roce_port(&self, device: &str, interface: &str) {
        let port = self.port(device, "Ethernet");
        let gids = ["fe80:0000:0000:0000:0000:00ff:fe00:0100", "0000:0000:0000:0000:0000:ffff:0a00:0001"];
        for index in 0..4 {
            self.set(
                &port,
                &[
                    (&format!("gids/{index}"), gids[index / 2]),
                    (&format!("gid_attrs/types/{index}"), ["IB/RoCE v1", "RoCE v2"][index % 2]),
                    (&format!("gid_attrs/ndevs/{index}"), interface),
                ],
            );
        }
        self.set(&port, &[("gids/4", "0000:0000:0000:0000:0000:0000:0000:0000")]);
    }

    pub fn set(&self, folder: &str, files: &[(&str, &str)]) {
        for (name, text) in files {
            self.write(&format!("{folder}/{name}"), format!("{text}\n"));
        }
    }

    pub fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), bytes).unwrap();
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = output::command(words);
        command.arg("--root").arg(self.0.path());
        command
    }

    pub fn run(&self, words: &str) -> Output {
        Output::of(&mut self.command(words))
    }

    pub fn text(&self, words: &str) -> String {
        let output =
            rocemon().args(words.split_whitespace()).arg("--root").arg(self.0.path()).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }
}
