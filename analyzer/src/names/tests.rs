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
