use std::fs;

use nix::sys::stat::Mode;
use serde_json::json;

use crate::output::{Output, command};
use crate::tree::{IPOIB_ADDRESS, PORT_0, PORT_1, Tree};

#[test]
fn an_mlx5_port_shows_its_state_gids_and_errors() {
    let tree = Tree::mlx5(1);
    tree.set(PORT_0, &[("hw_counters/out_of_sequence", "1200"), ("hw_counters/rx_write_requests", "9")]);
    tree.set(PORT_0, &[("counters/symbol_error", "3"), ("hw_counters/np_cnp_sent", "7")]);
    let output = tree.run("devices");
    let port = &output.one("devices", "name", "mlx5_0")["ports"][0];
    assert_eq!(
        [&port["state"], &port["physical_state"], &port["link_layer"]],
        ["ACTIVE", "LinkUp", "Ethernet"]
    );
    assert_eq!(port["rate_gbps"], 100.0);
    assert_eq!(port["error_counters"], json!({"out_of_sequence": 1200, "symbol_error": 3}));
    assert_eq!(port["gids"].as_array().unwrap().len(), 4);
    let gid = &port["gids"][3];
    assert_eq!([&gid["address"], &gid["type"], &gid["interface"]], ["10.0.0.1", "RoCE v2", "ens0"]);
    assert_eq!((output.status, &output.json["azure"], output.stderr.as_str()), (0, &json!(null), ""));
    insta::assert_snapshot!(tree.text("devices"));
}

#[test]
fn each_interface_says_whether_roce_shows_there() {
    let tree = Tree::mlx5(1);
    for name in ["bond0", "ens9", "eth5", "eth6"] {
        tree.interface(name, 1, "02:00:00:00:00:09", 9000);
    }
    tree.roce_port("mlx5_bond_0", "bond0");
    tree.set("sys/class/net", &[("bond0/lower_ens9", ""), ("bonding_masters", "bond0")]);
    tree.roce_port("named_at_will", "eth5");
    tree.set("sys/class/infiniband/named_at_will", &[("parent", "eth5")]);
    tree.roce_port("siw0", "eth6");
    tree.set("sys/class/infiniband/siw0", &[("node_type", "4: RNIC")]);

    let output = tree.run("devices");
    let sees = ["ens0", "bond0", "ens9", "eth5", "eth6", "eno1"]
        .map(|name| &output.one("interfaces", "name", name)["sees_roce"]);
    assert_eq!(sees, ["bypassed", "bypassed", "bypassed", "yes", "if-mirrored", "if-mirrored"]);
    assert_eq!(output.json["interfaces"].as_array().unwrap().len(), 6);
}

#[test]
fn an_ipoib_interface_has_its_long_and_short_address() {
    let output = Tree::ipoib().run("devices");
    let interface = output.one("interfaces", "name", "ib1");
    assert_eq!(interface["address"], format!("{IPOIB_ADDRESS}:1e"));
    assert_eq!([&interface["short_address"], &interface["sees_roce"]], ["00155D33FF1E", "ip-only"]);
    assert_eq!(output.json["devices"][0]["ports"][0]["gids"].as_array().unwrap().len(), 1);
}

#[test]
fn unreadable_attributes_are_named_and_the_rest_is_shown() {
    let tree = Tree::mlx5(2);
    let remove = |name: &str| {
        let path = tree.path(&format!("{PORT_0}/{name}"));
        fs::remove_file(&path).unwrap();
        path
    };
    fs::create_dir(remove("state")).unwrap();
    nix::unistd::mkfifo(&remove("rate"), Mode::S_IRWXU).unwrap();
    std::os::unix::fs::symlink("nowhere", remove("gid_attrs/types/3")).unwrap();
    tree.write(&format!("{PORT_0}/link_layer"), b"\0\0\0x");
    tree.set(PORT_0, &[("gids/2", "nonsense"), ("counters/symbol_error", "N/A (no PMA)")]);

    let output = tree.run("devices");
    let [broken, intact] = [0, 1].map(|card| &output.json["devices"][card]["ports"][0]);
    assert!(
        [&broken["state"], &broken["rate"], &broken["gids"][2]["type"]].iter().all(|value| value.is_null())
    );
    assert_eq!([&broken["physical_state"], &intact["state"]], ["LinkUp", "ACTIVE"]);
    assert_eq!((output.status, output.json["warnings"].as_array().unwrap().len()), (0, 3));
    assert!(output.stderr.contains(&format!("{PORT_0}/rate")), "{}", output.stderr);
}

#[test]
fn a_copy_that_went_through_windows_reads_the_same() {
    let tree = Tree::mlx5(2);
    let clean = tree.run("devices").json;
    tree.write(&format!("{PORT_1}/state"), "\u{feff}4: ACTIVE\r\n");
    tree.write(&format!("{PORT_1}/gid_attrs/ndevs/0"), "ens1\r\n");
    assert_eq!(tree.run("devices").json, clean);
}

#[test]
fn text_from_a_copy_cannot_steer_the_terminal() {
    let tree = Tree::mlx5(1);
    tree.set("sys/class/infiniband/mlx5_0", &[("fw_ver", "16\x1b[2J\x07.35")]);
    let text = tree.text("devices");
    assert!(text.contains("[2J") && !text.contains(['\x1b', '\x07']), "{text:?}");
}

#[test]
fn a_root_that_is_no_copy_is_refused() {
    let tree = Tree::plain();
    for root in ["missing", "sys/class"] {
        let output = Output::of(command("devices").arg("--root").arg(tree.path(root)));
        assert!(output.status == 2 && output.stderr.contains(root), "{}", output.stderr);
    }
}
