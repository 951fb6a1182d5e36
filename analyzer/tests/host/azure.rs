use serde_json::{Value, json};

use crate::output::assert_says;
use crate::tree::Tree;

const POOL: &str = "var/lib/hyperv/.kvp_pool_0";
const SHARED_CONFIG: &str = "var/lib/waagent/SharedConfig.xml";
const TWO_PAIRS: &str = "NUMPAIRS:2|00155D33FF1D:172.16.1.20|00155D33FF1E:172.16.1.21";

fn record(key: &str, value: &str) -> Vec<u8> {
    format!("{key:\0<512}{value:\0<2048}").into_bytes()
}

/// Gives `ib0` this address, and `ib1` none.
fn configure_ib0(tree: &Tree, address: &str) {
    let trie = format!("Local:\n  +-- 172.16.0.0/16 2 0 2\n     |-- {address}\n        /32 host LOCAL");
    let routes = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\n\
                  eno1\t00000000\t0100000A\t0003\t0\t0\t0\t00000000\n\
                  ib0\t000010AC\t00000000\t0001\t0\t0\t0\t0000FFFF\n\
                  ib0\t000010AC\t00000000\t0001\t0\t0\t100\t0000FFFF";
    tree.set("proc/net", &[("fib_trie", &trie), ("route", routes)]);
}

fn azure(tree: &Tree) -> Value {
    tree.run("devices").json["azure"].take()
}

fn statuses(tree: &Tree) -> Vec<Value> {
    azure(tree)["addresses"].as_array().unwrap().iter().map(|address| address["status"].clone()).collect()
}

#[test]
fn each_assigned_address_is_compared_with_its_interface() {
    let tree = Tree::ipoib();
    tree.write(
        POOL,
        record("IPoIB_Data", &format!("{TWO_PAIRS}|00155D33FF1F:172.16.1.22").replace(":2|", ":3|")),
    );
    assert_eq!(statuses(&tree), ["unknown", "unknown", "no-interface"]);
    configure_ib0(&tree, "172.16.1.20");
    assert_eq!(statuses(&tree), ["ok", "missing", "no-interface"]);
    configure_ib0(&tree, "172.16.9.9");
    assert_eq!(statuses(&tree), ["different", "missing", "no-interface"]);
    assert_eq!(azure(&tree)["addresses"][1]["fix"], "ip address add 172.16.1.21/16 dev ib1");
    insta::assert_snapshot!(tree.text("devices"));
}

#[test]
fn an_address_is_listed_once_however_many_routes_lead_to_it() {
    let tree = Tree::ipoib();
    configure_ib0(&tree, "172.16.1.20");
    assert_eq!(
        tree.run("devices").one("interfaces", "name", "ib0")["ipv4_addresses"],
        json!(["172.16.1.20"])
    );
}

#[test]
fn the_driver_kind_follows_from_the_pool() {
    let tree = Tree::ipoib();
    tree.write(POOL, record("IPoIB_Data", TWO_PAIRS));
    assert_eq!(azure(&tree)["driver"], "sr-iov");
    tree.write(POOL, record("NdDriverVersion", "142.0"));
    assert_eq!([&azure(&tree)["driver"], &azure(&tree)["nd_driver_version"]], ["network-direct", "142.0"]);
}

#[test]
fn damage_is_named_by_offset_and_undamaged_records_still_count() {
    let intact = record("IPoIB_Data", TWO_PAIRS);
    let damaged = [
        (record("IPoIB_Data", "NUMPAIRS:3|00155D33FF1D:172.16.1.20"), "NUMPAIRS:3 but holds 1"),
        (record("IPoIB_Data", "NUMPAIRS:1|00155D33FF1D:172.16.1"), "not a MAC and an IPv4 address"),
        (record("IPoIB_Data", "00155D33FF1D:172.16.1.20"), "does not begin with NUMPAIRS"),
        (record("IPoIB_Data", &"9".repeat(2048)), "value of IPoIB_Data is damaged"),
        (vec![0xff; 2560], "key is damaged"),
        (intact[..700].to_vec(), "truncated"),
    ];
    for (bytes, cause) in damaged {
        let tree = Tree::ipoib();
        tree.write(POOL, [&intact[..], &bytes].concat());
        let output = tree.run("devices");
        let azure = &output.json["azure"];
        assert_says(&azure["errors"][0], ".kvp_pool_0: offset 2560: ");
        assert!(output.status == 2 && output.stderr.contains(cause), "{}", output.stderr);
        assert_eq!((azure["addresses"].as_array().unwrap().len(), &azure["driver"]), (2, &json!(null)));
    }
}

#[test]
fn shared_config_names_this_vms_address_however_it_was_saved() {
    let xml = r#"<?xml version="1.0" encoding="utf-8"?>
        <SharedConfig><Incarnation instance="b"/><Instances>
          <Instance id="a" rdmaMacAddress="00155D33FF1E" rdmaIPv4Address="172.16.1.21"/>
          <Instance id="b" rdmaMacAddress="00155d33ff1d" rdmaIPv4Address="172.16.1.20"/>
        </Instances></SharedConfig>"#;
    let utf16 =
        format!("\u{feff}{}", xml.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [xml.as_bytes().to_vec(), utf16] {
        let tree = Tree::ipoib();
        tree.write(SHARED_CONFIG, bytes);
        configure_ib0(&tree, "172.16.1.20");
        assert_eq!(statuses(&tree), ["ok"]);
    }
}

#[test]
fn a_broken_shared_config_is_an_error_that_names_it() {
    let bad_address = "<a>\n<Instance rdmaMacAddress='00155D33FF1D' rdmaIPv4Address='x'/></a>";
    for (xml, cause) in
        [("<a>\n</b>", "2:1"), (bad_address, "line 2"), (&"<a b='/>'>".repeat(100_000), "limit")]
    {
        let tree = Tree::ipoib();
        tree.write(SHARED_CONFIG, xml);
        let output = tree.run("devices");
        assert_eq!(output.status, 2);
        assert!(
            output.stderr.contains("SharedConfig.xml: ") && output.stderr.contains(cause),
            "{}",
            output.stderr
        );
    }
}
