//! Our parser against etherparse.

use std::net::IpAddr;

use etherparse::{LaxNetSlice, LaxSlicedPacket, PacketBuilder, TransportSlice, VlanId};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rocemon_common::wire::{Address, Arrival, Class, Headers, Link, Ports, parse};
use rocemon_testkit::{host, tunnel};

fn ours(frame: &[u8]) -> (Class, Headers) {
    let (ports, mut headers) = (Ports { roce: 4791, tcp_setup: 18515 }, Headers::default());
    (parse(frame, Link::Ethernet, Arrival::default(), &ports, &mut headers), headers)
}

prop_compose! {
    /// Built by etherparse, so that the test shares no code with the parser.
    fn frames()(
        is_ipv6: bool, tags in 0..3, vlans in [1..4095u16, 1..4095u16], src: [u8; 16], dst: [u8; 16],
        ports in (any::<u16>(), prop_oneof![4 => Just(4791), 1 => 0..4000u16]),
        mut body in prop::collection::vec(any::<u8>(), 64..200),
    ) -> Vec<u8> {
        body[1] &= 0xf0;
        let link = PacketBuilder::ethernet2([2; 6], [4; 6]);
        let [outer, inner] = vlans.map(|id| VlanId::try_new(id).unwrap());
        let (src4, dst4) = (*src.first_chunk().unwrap(), *dst.first_chunk().unwrap());
        macro_rules! ip {
            ($link:expr) => { if is_ipv6 { $link.ipv6(src, dst, 9) } else { $link.ipv4(src4, dst4, 9) } };
        }
        let network = match tags {
            0 => ip!(link),
            1 => ip!(link.single_vlan(inner)),
            _ => ip!(link.double_vlan(outer, inner)),
        };
        let mut frame = Vec::new();
        network.udp(ports.0, ports.1).write(&mut frame, &body).unwrap();
        frame
    }
}

fn wrappings(frame: &[u8]) -> [Vec<u8>; 5] {
    let (v4, v6) = ((host(1), host(2)), ("fd00::1".parse().unwrap(), "fd00::2".parse().unwrap()));
    let overlay = tunnel::vxlan(v4, 7, frame);
    [
        frame.to_vec(),
        tunnel::erspan2(v4, 1, 0, frame),
        tunnel::erspan3(v6, 1, 0, frame),
        tunnel::erspan3(v4, 1, 0, &overlay),
        overlay,
    ]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4791), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_agrees_with_etherparse_inside_any_tunnel(frame in frames()) {
        let theirs = LaxSlicedPacket::from_ethernet(&frame).unwrap();
        let Some(TransportSlice::Udp(udp)) = &theirs.transport else { panic!("no UDP") };
        let (src, dst, header_len): (IpAddr, IpAddr, _) = match theirs.net.as_ref().unwrap() {
            LaxNetSlice::Ipv4(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into(), 20),
            LaxNetSlice::Ipv6(ip) => (ip.header().source_addr().into(), ip.header().destination_addr().into(), 40),
            LaxNetSlice::Arp(_) => panic!("no IP"),
        };
        let number = |at: usize| u32::from_be_bytes(*udp.payload()[at..].first_chunk().unwrap()) & 0xff_ffff;
        for wrapped in wrappings(&frame) {
            let (class, headers) = ours(&wrapped);
            prop_assert_eq!(class, if udp.destination_port() == 4791 { Class::Roce } else { Class::Udp });
            if class == Class::Roce {
                prop_assert_eq!((headers.key.src, headers.key.dst), (Address::from(src), Address::from(dst)));
                prop_assert_eq!((headers.source_port, headers.length), (udp.source_port(), header_len + u32::from(udp.length())));
                prop_assert_eq!(headers.vlan.id(), theirs.vlan_ids().last().map_or(0, |id| id.value()));
                prop_assert_eq!((headers.opcode.get(), headers.key.qpn().get(), headers.psn.get()), (udp.payload()[0], number(4), number(8)));
            }
        }
    }

    #[test]
    fn a_prefix_is_the_same_packet_or_is_cut_short(frame in frames()) {
        for wrapped in wrappings(&frame) {
            let (whole_class, whole) = ours(&wrapped);
            for len in 0..wrapped.len() {
                let (class, headers) = ours(&wrapped[..len]);
                let is_same = class == whole_class && (class != Class::Roce || (headers.key, headers.length) == (whole.key, whole.length));
                prop_assert!(is_same || class == Class::TruncatedHeader, "{len} bytes give {class:?}");
            }
        }
    }
}
