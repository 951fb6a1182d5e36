//! Random bytes seldom make a connection, so the input is a script: each step is a small recipe for a packet,
//! or else a frame taken as it is.

use std::net::IpAddr;

use rocemon::internal::{
    AnalysisOptions, Batch, Feeder, Format, Frame, ReplayOptions, Table, Userspace, WorkerRules, write_report,
};
use rocemon::synth::{Packet, op};
use rocemon_common::wire::Link;
use rocemon_engine::model::{Scope, Snapshot, Timestamp};

use crate::tunnel;

/// Frames through the parser, `step`, the judge and the reports.
pub fn frames(input: &[u8]) {
    play_frames(input);
}

pub(super) fn play_frames(input: &[u8]) -> Snapshot {
    play(input, |script, step| if step & RAW == 0 { script.packet(step) } else { script.raw_frame() })
}

/// RDMA CM and TCP set-up messages, among packets of the connections that they may describe.
pub fn setup(input: &[u8]) {
    play_setup(input);
}

pub(super) fn play_setup(input: &[u8]) -> Snapshot {
    play(input, |script, step| match step & (CM | TCP) {
        0 => script.packet(step),
        CM => script.cm_message(step),
        _ => script.tcp_segment(step),
    })
}

// The bits of a step's first byte. The lowest five pick the flow.
pub(super) const BACKWARDS: u8 = 1;
const FLOW: u8 = 0x1f;
pub(super) const RAW: u8 = 0x80;
pub(super) const CM: u8 = 0x40;
pub(super) const TCP: u8 = 0x80;

type Step = Option<(Link, Vec<u8>)>;

struct Script<'a> {
    rest: &'a [u8],
    next_psn: [u32; FLOW as usize + 1],
    next_sequence: [u32; 2],
}

fn play(input: &[u8], next: fn(&mut Script<'_>, u8) -> Step) -> Snapshot {
    let (&switches, rest) = input.split_first().unwrap_or((&0, &[]));
    let workers = if switches & 1 == 0 { WorkerRules::Address } else { WorkerRules::SwitchMl };
    // Fewer slots than the script has flows, so that the table overflows.
    let options = AnalysisOptions { workers, max_flows: 16, record: switches & 2 != 0, ..Default::default() };
    let replay = ReplayOptions { icrc: switches & 4 != 0, ..Default::default() };
    let mut feeder = Feeder::new(Userspace::new(&options).unwrap(), &options, &replay).unwrap();

    let mut script = Script { rest, next_psn: [0xff_fff0; _], next_sequence: [0; 2] };
    let (mut time, mut fed) = (1u64 << 60, 0);
    while let Some([step, pause]) = script.take()
        && let Some((link, data)) = next(&mut script, step)
    {
        // From a nanosecond to hours, and sometimes backwards or not at all.
        let nanos = 1 << (pause % 44);
        time = if pause < 220 { time + nanos } else { time - nanos };
        let time = (pause != u8::MAX).then_some(Timestamp(time));
        feeder.feed(Batch::Listed(&[Frame { time, link: Some(link), data: &data, interface: 0 }])).unwrap();
        fed += 1;
    }
    feeder.finish();
    let snapshot = feeder.snapshot(Scope::FULL);
    check(&snapshot, fed);
    snapshot
}

/// sFlow datagrams, each after its length, a second apart.
pub fn sflow(input: &[u8]) {
    play_sflow(input);
}

pub(super) fn play_sflow(mut input: &[u8]) -> Snapshot {
    let mut frames = Vec::new();
    while let Some((&length, rest)) = input.split_first_chunk() {
        let (datagram, rest) =
            rest.split_at(usize::from(u16::from_le_bytes(length)).min(rest.len()).min(9000));
        frames.push((frames.len() as u64 * 1_000_000_000, crate::sflow::frame(datagram)));
        input = rest;
    }
    let fed = frames.len() as u64;
    let snapshot = crate::analysis::analyse(frames);
    check(&snapshot, fed);
    let dropped: u64 = snapshot.drop_reports.iter().map(|report| report.packets).sum();
    assert!(
        snapshot.sflow.datagrams == fed && dropped <= snapshot.sflow.discards && snapshot.totals.packets == 0
    );
    snapshot
}

fn check(snapshot: &Snapshot, fed: u64) {
    let Snapshot { totals, capture, .. } = snapshot;
    let not_roce: u64 = capture.other.values().chain(capture.malformed.values()).sum();
    let accounted =
        totals.packets + totals.mirror_duplicates + totals.pause_frames + capture.filtered + not_roce;
    assert_eq!((totals.frames, accounted), (fed, fed));
    assert_eq!(totals.incidents, snapshot.incidents.len() as u64 + snapshot.incidents_omitted);
    assert!(totals.resent_packets <= totals.packets && totals.messages <= totals.packets);
    assert_eq!(snapshot.pending_total, 0);

    write_report(snapshot, Format::Text, Table::Workers, &mut std::io::sink()).unwrap();
    // A number that is not finite becomes null, which no reader of the report expects.
    serde_json::from_slice::<Snapshot>(&serde_json::to_vec(snapshot).unwrap()).unwrap();
}

fn ends(step: u8) -> (IpAddr, IpAddr) {
    let backwards = step & BACKWARDS;
    ([10, 0, 0, 1 + backwards].into(), [10, 0, 0, 2 - backwards].into())
}

impl<'a> Script<'a> {
    fn take<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.rest.split_off(..N)?.try_into().ok()
    }

    /// Two bytes of length, and that many bytes.
    fn take_bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::from(u16::from_le_bytes(self.take()?)) % 1024;
        self.rest.split_off(..length.min(self.rest.len()))
    }

    fn raw_frame(&mut self) -> Step {
        let links = [Link::Ethernet, Link::Ip, Link::InfiniBand, Link::EtherType(0x8100)];
        let [link] = self.take()?;
        Some((links[usize::from(link) % links.len()], self.take_bytes()?.to_vec()))
    }

    /// Its PSN is given from the next of its own flow or, for a response, of the opposite one.
    fn packet(&mut self, step: u8) -> Step {
        let ([opcode, offset, syndrome, size], (src, dst)) = (self.take()?, ends(step));
        let is_response = (op::READ_FIRST..=op::ATOMIC_ACK).contains(&(opcode & 0x1f));
        let next_psn = &mut self.next_psn[usize::from(step & FLOW ^ u8::from(is_response))];
        let far = if step & 0x20 == 0 { 1 } else { 1 << 16 };
        let psn = next_psn.wrapping_add_signed(i32::from(offset as i8) * far);
        if !is_response {
            *next_psn = psn.wrapping_add(1);
        }
        let qpn = 0x7f_fff0 + u32::from(step & FLOW);
        let packet = Packet {
            syndrome,
            payload_len: [0, 64, 1024, 4096][usize::from(size & 3)],
            length: 1 << (size >> 3),
            ip_id: if size & 4 == 0 { self.rest.len() as u16 } else { 0 },
            ..Packet::new(src, dst, opcode, qpn, psn)
        };
        Some((Link::Ethernet, packet.cut(128)))
    }

    fn cm_message(&mut self, step: u8) -> Step {
        let (src, dst) = ends(step);
        let packet = Packet { data: self.take_bytes()?.to_vec(), ..Packet::new(src, dst, op::UD_SEND, 1, 0) };
        Some((Link::Ethernet, packet.frame()))
    }

    fn tcp_segment(&mut self, step: u8) -> Step {
        let ([flags, skipped], bytes) = (self.take()?, self.take_bytes()?);
        let side = usize::from(step & BACKWARDS);
        let sequence = self.next_sequence[side].wrapping_add_signed((skipped as i8).into());
        self.next_sequence[side] = sequence.wrapping_add(bytes.len() as u32);
        let ports = [40_000, AnalysisOptions::default().setup_port].map(u16::to_be_bytes);
        let rest_of_header = [0, 0, 0, 0, 0x50, flags, 0, 0, 0, 0, 0, 0];
        let parts = [&ports[side][..], &ports[1 - side], &sequence.to_be_bytes(), &rest_of_header, bytes];
        Some((Link::Ethernet, tunnel::ip(ends(step), 6, &parts)))
    }
}
