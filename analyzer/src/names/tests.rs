use super::*;
use std::collections::BTreeMap;

fn flow(src: &str, dst: &str, qpn: u32, peer_qpn: Option<u32>) -> FlowEnds {
    let (src, dst) = (src.parse().unwrap(), dst.parse().unwrap());
    FlowEnds { src, dst, qpn: Qpn::new(qpn), peer_qpn: peer_qpn.map(Qpn::new), pkey: 0xffff }
}

fn names(rules: &WorkerRules, flow: &FlowEnds) -> String {
    format!("{} > {}", rules.sender(flow).name, rules.receiver(flow).name)
}

fn refusal(text: &str) -> String {
    format!("{:#}", WorkerRules::from_text(text).unwrap_err())
}

#[test]
fn switchml_workers_are_told_apart_by_the_qpn_of_the_switch() {
    let rules = WorkerRules::load("switchml", false).unwrap();
    let to_switch = flow("10.0.0.1", "10.0.0.9", 0x85_0002, None);
    assert_eq!(names(&rules, &to_switch), "worker-5 > 10.0.0.9");
    assert_eq!(rules.sender(&to_switch).switchml_id, Some(5));
    assert_eq!(names(&rules, &flow("10.0.0.9", "10.0.0.1", 17, Some(0x85_0002))), "10.0.0.9 > worker-5");
    assert_eq!(names(&rules, &flow("10.0.0.1", "239.0.0.1", 0xff_ffff, None)), "10.0.0.1 > 239.0.0.1");
}

#[test]
fn every_way_of_writing_a_list_names_the_same_workers() {
    let lists = [
        "10.0.0.1 a\nfd00::2 b\n",
        "# cluster, 10.0.0.0\n\n10.0.0.1\ta a.example # rack 1, top\nfd00::2%eth0  b\n10.0.0.1 later",
        "a 10.0.0.1/24\nb [fd00::2]\n",
        "10.0.0.1,a\nfd00::2,b\n",
        "```csv\n10.0.0.1,a\nfd00::2,b\n```\n",
        "10.0.0.1,a # the \"big\" one\n  \"fd00::2\" ,\t\"b\" \n",
        "\"Racks 1-4\nname|ip\na|10.0.0.1\nb|fd00::2\n",
        "a;10.0.0.1;\n;;\nb;fd00::2;\n",
        "Cluster 7,\nExported 12:00\n\nIP Address,Name\n\"10.0.0.1\", \"a\"\nIP Address,Name\nfd00::2 , b\n",
        "sep=;\nAdresse;Rechner\n10.0.0.1;a\nfd00::2;b\n",
        "id\tname\taddress\n1\ta\t10.0.0.1\n2\tb\tfd00::2\n",
        "address name\n10.0.0.1 a\nfd00::2 b\n",
        "worker = [{ name = 'a', address = '10.0.0.1' }, { name = 'b', addresses = ['fd00::/64'] }]",
    ];
    for text in lists {
        let rules = WorkerRules::from_text(text).unwrap_or_else(|error| panic!("{text:?}: {error:#}"));
        assert_eq!(names(&rules, &flow("10.0.0.1", "fd00::2", 1, None)), "a > b", "{text:?}");
        assert_eq!(names(&rules, &flow("10.0.0.2", "fd01::2", 1, None)), "10.0.0.2 > fd01::2", "{text:?}");
    }
}

#[test]
fn each_form_has_labels_and_several_nics_for_one_worker() {
    let files = [
        "[[worker]]\nname = 'a, \"b\"'\naddresses = ['10.0.0.1', '10.0.1.1']\nlabels = { rank = 0x10 }",
        "Name,IP,Rank\n\"a, \"\"b\"\"\",10.0.0.1,16\n\"a, \"\"b\"\"\",10.0.1.1,\n",
        "10.0.0.1, \"a, # b\", rank=16\n10.0.1.1, \"a, # b\"\n",
        "10.0.0.1 a rank=16\n10.0.1.1 a\n",
    ];
    for (text, name) in files.into_iter().zip(["a, \"b\"", "a, \"b\"", "a, # b", "a"]) {
        let (rules, flow) = (WorkerRules::from_text(text).unwrap(), flow("10.0.1.1", "10.0.0.1", 1, None));
        let labels = BTreeMap::from([("rank".to_owned(), "16".to_owned())]);
        let expected = Identity { name: name.into(), labels, switchml_id: None };
        assert_eq!([rules.sender(&flow), rules.receiver(&flow)], [expected.clone(), expected]);
    }
}

#[test]
fn a_typed_label_may_quote_a_separator() {
    let rules = WorkerRules::from_text("10.0.0.1,a,racks=\"1,2\"").unwrap();
    assert_eq!(rules.sender(&flow("10.0.0.1", "10.0.0.2", 1, None)).labels["racks"], "\"1,2\"");
}

#[test]
fn the_most_specific_rule_wins_in_both_directions() {
    let rules = WorkerRules::from_text(
        "worker = [
            { name = 'rack', address = '10.0.0.0/24' },
            { name = 'host', address = '10.0.0.1' },
            { name = 'job', address = '10.0.0.1', qpn = 0x810000, qpn_mask = '0xff0000' },
            { name = 'process', address = '10.0.0.1', local_qpn = 77 },
            { name = 'storage', address = '10.0.0.1', peer = '10.9.0.0/16', pkey = 0x7fff },
        ]",
    )
    .unwrap();
    let cases = [
        (flow("10.0.0.1", "10.0.0.2", 77, None), "host > rack"),
        (flow("10.0.0.1", "10.0.1.2", 0x81_0005, None), "job > 10.0.1.2"),
        (flow("10.0.1.2", "10.0.0.1", 5, Some(0x81_0005)), "10.0.1.2 > job"),
        (flow("10.0.0.1", "10.0.0.1", 5, Some(77)), "process > host"),
        (flow("10.0.0.2", "10.0.0.1", 77, None), "rack > process"),
        (flow("10.9.1.1", "10.0.0.1", 5, None), "10.9.1.1 > storage"),
        (FlowEnds { pkey: 0x8001, ..flow("10.9.1.1", "10.0.0.1", 5, None) }, "10.9.1.1 > host"),
    ];
    for (flow, expected) in cases {
        assert_eq!(names(&rules, &flow), expected);
    }
}

#[test]
fn a_mistake_is_reported_with_its_line() {
    let cases = [
        ("10.0.0.256 a\n10.0.0.2 b", "line 1: \"10.0.0.256\" is not an IP address"),
        ("a,10.0.0.256\nb,10.0.0.2", "line 1: \"10.0.0.256\" is not an IP address"),
        ("node1,rank0\n10.0.0.2,b", "line 1: \"node1\" is not an IP address or subnet; if it is a host name"),
        ("10.0.0.1 a\n\nnonsense b", "line 3: \"nonsense\" is not"),
        ("10.0.0.1 a\n10.0.0.2", "line 2: \"10.0.0.2\" has no name"),
        ("name,ip\na,10.0.0.1\nb,", "line 3: the address is missing"),
        ("10.0.0.1,a\n10.0.0.2,\"b\nc\"", "line 2: a quote is not closed"),
        ("\"a\nb\",10.0.0.1\nc,10.0.0.2", "line 1: a quote is not closed"),
        ("name,ip\na,\nb,10.0.0.2", "line 2: the address is missing"),
        ("10.0.0.1,a\n10.0.0.1,b", "line 2: \"b\" matches the same packets as \"a\" on line 1"),
        (
            "[[worker]]\nname = 'a'\nadress = '10.0.0.1'",
            "line 3: unknown key \"adress\"; did you mean `addresses`",
        ),
        ("[[worker]]\nname = 'a'\nrank = 1", "line 3: unknown key \"rank\"; the keys are"),
        (
            "[[worker]]\nname = 'a'\naddresses = [\n'10.0.0.1',\n'10.0.0.0/33']",
            "line 5: \"10.0.0.0/33\" is not",
        ),
        ("[[worker]]\nname = 'a'\nqpn = 0x1000000", "line 3: `qpn` is wrong"),
        ("[[worker]]\nname = 'a'\npkey = -1", "line 3: a partition key"),
        ("\n[[worker]]\nname = 'a'", "line 2: \"a\" needs at least one"),
        ("\n[[worker]]\nqpn = 1", "line 2: the worker has no name"),
        ("[[worker]]\nname = a", "line 2: not valid TOML"),
        ("\n[worker]\nname = 'a'", "line 2: start each worker"),
        ("{\"a\": 1}", "line 1: this looks like JSON"),
        ("# nothing\n", "it names no worker"),
    ];
    for (text, expected) in cases {
        assert!(refusal(text).starts_with(expected), "{text:?}: {}", refusal(text));
    }
}

#[test]
fn host_names_are_looked_up_only_when_asked() {
    for first in ["localhost slots=8", "agent-1", "ip-10-0-0-1"] {
        assert!(refusal(&format!("{first}\nlocalhost")).starts_with("line 1:"), "{first}");
    }
    assert!(refusal("localhost slots=8").contains("--resolve"));
    let rules = WorkerRules::Named(Arc::new(parse("localhost slots=8", false, true).unwrap()), None);
    let identity = rules.sender(&flow("127.0.0.1", "127.0.0.1", 1, None));
    assert_eq!((&*identity.name, &*identity.labels["slots"]), ("localhost", "8"));
}

#[test]
fn a_toml_file_of_many_pieces_keeps_every_worker_and_its_line_numbers() {
    let address = |number: u32| std::net::Ipv4Addr::from_bits(0x0a00_0000 + number);
    let tables = |n| {
        format!(
            "[[worker]]\nname = \'\'\'w{n}\'\'\'\naddress = [\n'{}', # [[,\n]\n[worker.labels]\nrank = {n}\n",
            address(n)
        )
    };
    let inline = |n| {
        format!("{{ name = 'w{n}', address = ['{}'], labels = {{ a = '],', rank = {n} }} }},\n", address(n))
    };
    let forms = [
        ((0..3000).map(tables).collect::<String>(), "", "[[worker]]\n"),
        ("\"workers\" = [\n".to_owned() + &(0..3000).map(inline).collect::<String>(), "]", "{}]"),
    ];
    for (text, good_end, bad_end) in forms {
        let rules = WorkerRules::from_text(&format!("{text}{good_end}")).unwrap();
        for n in 0..3000 {
            let found = rules.sender(&flow(&address(n).to_string(), "10.9.0.1", 1, None));
            assert_eq!((&*found.name, &found.labels["rank"]), (&*format!("w{n}"), &n.to_string()));
        }
        let expected = format!("line {}: the worker has no name", text.lines().count() + 1);
        assert_eq!(refusal(&format!("{text}{bad_end}")), expected);
    }
}

#[test]
fn a_header_with_no_name_column_names_workers_by_address_and_keeps_every_label() {
    let sender = |text| WorkerRules::from_text(text).unwrap().sender(&flow("10.0.0.1", "10.0.0.2", 1, None));
    for text in ["address,leaf,rank\n10.0.0.1,a,0\n10.0.0.2,a,1", "leaf,rank,ip\na,0,10.0.0.1"] {
        let Identity { name, labels, .. } = sender(text);
        assert_eq!((&*name, &*labels["leaf"], &*labels["rank"]), ("10.0.0.1", "a", "0"));
    }
    assert_eq!(&*sender("ip,leaf name\n10.0.0.1,a").name, "10.0.0.1");
    for text in ["ip,leaf,Node Name\n10.0.0.1,a,b", "ip,server\n10.0.0.1,b"] {
        assert_eq!(&*sender(text).name, "b");
    }
}

#[test]
fn an_inventory_sheet_is_read_by_its_headings() {
    // Each row is the same host, with `#` for its number.
    let sheets = [
        ("rack,hostname,roce_ip", "A,gpu-#,10.0.0.#"),
        ("name,address,subnet", "gpu-#,10.0.0.#,10.0.0.0/24"),
        ("name,address,gateway", "gpu-#,10.0.0.#,10.0.0.254"),
        ("Gateway IP;Network;Node Name;RDMA IPv4 Address", "10.0.0.254;10.0.0.0/24;gpu-#;10.0.0.#"),
        ("pod,rack name,server,netmask,ip,default_route", "p1,A,gpu-#,255.255.255.0,10.0.0.#,10.0.0.254"),
        ("Node ID,HostName,BmcIpAddress,RoceIP,DNS Server", "#,gpu-#,10.0.0.254,10.0.0.#,10.0.0.254"),
        ("leaf,leaf_ip,host,rail,rail0,rail1", "l1,10.0.0.254,gpu-#,0,10.0.0.#,10.0.1.#"),
        ("host,mgmt_ip,gid_index,ens1f0np0", "gpu-#,n/a,3,10.0.0.#"),
        ("host,ip addresses,anything", "gpu-#,\"10.0.1.#, 10.0.0.#\",10.0.0.254"),
        ("IP plan of hall 2,,\nOwner,IP team,\nrow,machine,backend", "7,gpu-#,10.0.0.#"),
        ("rack\thostname\troce ip", "A 1\tgpu-#\t10.0.0.#"),
        ("rack hostname roce_ip gw", "A gpu-# 10.0.0.# 10.0.0.254"),
        ("Rack;Rechner;IP-Adresse", "A;gpu-#;10.0.0.#"),
        ("DNS name,RDMA device,RDMA address", "gpu-#,mlx5_0,10.0.0.#"),
        ("host,name", "10.0.0.#,gpu-#"),
        ("name,cidr,router", "gpu-#,10.0.0.#/24,10.0.0.254"),
        ("", "gpu-# 10.0.0.# 10.0.0.0/24"),
    ];
    for (header, row) in sheets {
        let text = format!("{header}\n{}\n{}\n", row.replace('#', "1"), row.replace('#', "2"));
        let rules = WorkerRules::from_text(&text).unwrap_or_else(|error| panic!("{text}{error:#}"));
        assert_eq!(names(&rules, &flow("10.0.0.1", "10.0.0.2", 1, None)), "gpu-1 > gpu-2", "{text}");
        assert_eq!(
            names(&rules, &flow("10.0.0.3", "10.0.0.254", 1, None)),
            "10.0.0.3 > 10.0.0.254",
            "{text}"
        );
    }
}

#[test]
fn every_address_of_the_host_counts_and_the_other_columns_are_labels() {
    let text = "rack,host,mgmt ip,rail0,rail1,subnet\nA,gpu-1,192.168.0.1,10.0.0.1,10.0.1.1,10.0.0.0/16";
    let rules = WorkerRules::from_text(text).unwrap();
    for address in ["192.168.0.1", "10.0.0.1", "10.0.1.1"] {
        let Identity { name, labels, .. } = rules.sender(&flow(address, "10.0.0.2", 1, None));
        assert_eq!(format!("{name} {labels:?}"), r#"gpu-1 {"rack": "A", "subnet": "10.0.0.0/16"}"#);
    }
    let of_subnets = WorkerRules::from_text("name,subnet,gateway\nstorage,10.9.0.0/16,10.8.0.1").unwrap();
    assert_eq!(names(&of_subnets, &flow("10.9.1.1", "10.8.0.1", 1, None)), "storage > 10.8.0.1");
}

#[test]
fn columns_that_cannot_be_told_apart_are_named_in_an_error() {
    let wide = format!("name,ip{}\na,10.0.0.1", ",x".repeat(255));
    let cases = [
        (
            "node,server,ip\na,b,10.0.0.1",
            r#"line 1: any of the columns "node", "server" may hold the workers' names"#,
        ),
        (
            "Halle;Rechner;Adresse\nA;a;10.0.0.1",
            r#"line 1: any of the columns "Halle", "Rechner" may hold the"#,
        ),
        (
            "host,red,blue\na,10.0.0.1,10.0.1.1",
            r#"line 1: any of the columns "red", "blue" may hold the workers' own"#,
        ),
        ("host,bmc_ip\na,10.0.0.1", r#"line 1: none of the columns "host", "bmc_ip" holds"#),
        (
            "model,roce_ip\nH100,10.0.0.1\nH100,10.0.0.2",
            r#"line 1: the column "model" may hold the workers' names, or"#,
        ),
        ("A,a,10.0.0.1\nA,b,10.0.0.2", r#"line 2: the name may be "A", as on line 1, or "b"; add a header"#),
        ("host,rail0\na,10.0.0.256", r#"line 2: "10.0.0.256" is not an IP address"#),
        (&wide, "line 1: more than the limit of 256 columns"),
    ];
    for (text, expected) in cases {
        assert!(refusal(text).starts_with(expected), "{text:?}: {}", refusal(text));
    }
}

#[test]
fn each_form_names_a_switch_by_its_mac_and_by_its_agent() {
    let files = [
        "02:00:00:00:0a:01 spine-1\n10.255.0.1 spine-1\n10.0.0.0/8 all",
        "spine-1,0200.0000.0A01,10.255.0.1\nall,10.0.0.0/8",
        "name,address\nspine-1,02-00-00-00-0a-01\nspine-1,10.255.0.1\nall,10.0.0.0/8",
        "name,ip,MAC address,sFlow agent\nall,10.0.0.0/8,,\nspine-1,,020000000a01,10.255.0.1",
        "switch,mac,agent\nspine-1,02:00:00:00:0a:01,10.255.0.1",
        "[[switch]]\nname = 'spine-1'\nmac = ['02:00:00:00:0a:01']\nagent = '10.255.0.1'",
        "switch = [{ name = 'spine-1', addresses = ['02:00:00:00:0a:01', '10.255.0.1'] }]",
    ];
    for text in files {
        let rules = WorkerRules::from_text(text).unwrap_or_else(|error| panic!("{text}: {error:#}"));
        let by_mac = [1, 2].map(|last| rules.name_of_mac(Mac([2, 0, 0, 0, 0xa, last])));
        let by_agent = ["10.255.0.1", "10.255.0.2"].map(|agent| rules.name_of_switch(agent.parse().unwrap()));
        assert_eq!(
            [by_mac, by_agent],
            [[Some("spine-1".into()), None], [Some("spine-1".into()), None]],
            "{text}"
        );
    }
}

#[test]
fn a_mac_names_no_flow_and_one_that_is_shared_names_nothing() {
    let (mac, flow) = (Mac([2, 0, 0, 0, 0xa, 1]), flow("10.0.0.1", "10.0.0.2", 1, None));
    let only_mac = WorkerRules::from_text("[[switch]]\nname = 's'\nmac = '02:00:00:00:0a:01'").unwrap();
    assert_eq!(names(&only_mac, &flow), "10.0.0.1 > 10.0.0.2");
    let lists =
        ["02:00:00:00:0a:01 a\n02:00:00:00:0a:01 b", "host,ip,switch_mac\na,10.0.0.1,02:00:00:00:0a:01"];
    assert_eq!(lists.map(|text| WorkerRules::from_text(text).unwrap().name_of_mac(mac)), [None, None]);
    assert!(refusal("[[switch]]\nname = 's'\nmac = '02:00'").starts_with("line 3: \"02:00\" is not a MAC"));
}
