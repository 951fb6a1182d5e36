//! Counts the instructions that the compiled probe runs for a packet on the fast path. Unlike a time, that figure is
//! the same on every machine, so a check can fail when it grows.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget};
use rocemon_common::flow::{
    AskedFor, CoarseClock, HotLine, Lookup, Now, Role, SharedHeaderRing, Signal, Slot, Window, WindowCopy,
    WindowStep, slow_step,
};
use rocemon_common::probe::{Control, Settings, direct_line};
use rocemon_common::tap::{Counters, Rules, classify};
use rocemon_common::wire::{Arrival, Headers, Link, Ports};
use zerocopy::{FromZeros, IntoBytes};

use super::interpreter::Machine;

const PORTS: Ports = Ports { roce: 4791, tcp_setup: 18515 };
const SEED: [u64; 4] = [0x9e37_79b9_7f4a_7c15; 4];
/// A flow's packets before the one that is counted, chosen so that the slow path does not sample that one.
const EARLIER_PACKETS: u32 = 5000;

/// What is counted, the most instructions that it may take, and a flow's frame by its number.
type Case = (&'static str, usize, fn(u32) -> Vec<u8>);

const RECORDED: Case = ("a recorded WRITE", 302, |psn| ipv4(&transport(WRITE_ONLY, psn)));

const CASES: [Case; 14] = [
    ("a WRITE", 155, |psn| ipv4(&transport(WRITE_ONLY, psn))),
    ("the middle of a WRITE", 155, |psn| ipv4(&transport(WRITE_MIDDLE, psn))),
    ("an ACK", 167, |psn| ipv4(&transport(ACK, psn))),
    ("a storage command", 155, |psn| ipv4(&transport(SEND_ONLY, psn))),
    ("a READ request", 167, |psn| ipv4(&transport(READ_REQUEST, psn))),
    ("a WRITE with a VLAN tag", 163, |psn| {
        let untagged = ipv4(&transport(WRITE_ONLY, psn));
        [&untagged[..12], &[0x81, 0, 0, 5], &untagged[12..]].concat()
    }),
    ("a WRITE over IPv6", 195, |psn| {
        let ip = [0x86, 0xdd, 0x60, 0, 0, 0, 0x10, 0x28, 17, 64];
        [&[2; 12][..], &ip, &[1; 16], &[2; 16], &transport(WRITE_ONLY, psn)].concat()
    }),
    ("a WRITE in ERSPAN III", 238, |psn| {
        let mut frame = ipv4(&[&[0x10, 0, 0x22, 0xeb], &psn.to_be_bytes(), &[0; 12][..]].concat());
        frame[PROTOCOL_AT] = 47;
        [frame, ipv4(&transport(WRITE_ONLY, psn))].concat()
    }),
    ("a WRITE in ERSPAN II", 236, |psn| {
        let mut frame = ipv4(&[&[0x10, 0, 0x88, 0xbe], &psn.to_be_bytes(), &[0; 8][..]].concat());
        frame[PROTOCOL_AT] = 47;
        [frame, ipv4(&transport(WRITE_ONLY, psn))].concat()
    }),
    ("a sprayed WRITE that comes late", 255, |number| {
        ipv4(&transport(WRITE_ONLY, number / 64 * 64 + number * 37 % 64))
    }),
    ("a Last packet after its First", 170, |number| {
        let (message, is_last) = (number.div_ceil(2), number % 2 == 0);
        ipv4(&transport(if is_last { WRITE_LAST } else { WRITE_FIRST }, message * 8 + u32::from(is_last) * 7))
    }),
    ("the Last response to a READ after the First", 185, |number| {
        let (message, is_last) = (number.div_ceil(2), number % 2 == 0);
        ipv4(&transport(if is_last { READ_LAST } else { READ_FIRST }, message * 8 + u32::from(is_last) * 7))
    }),
    ("an ACK with no request", 167, |number| ipv4(&transport(ACK, number * 256 + 255))),
    ("a frame that is not RoCE", 51, |_| {
        let mut frame = ipv4(&[0; 94]);
        frame[PROTOCOL_AT] = 6;
        frame
    }),
];

const SEND_ONLY: u8 = 0x04;
const WRITE_FIRST: u8 = 0x06;
const WRITE_MIDDLE: u8 = 0x07;
const WRITE_LAST: u8 = 0x08;
const WRITE_ONLY: u8 = 0x0a;
const READ_REQUEST: u8 = 0x0c;
const READ_FIRST: u8 = 0x0d;
const READ_LAST: u8 = 0x0f;
const ACK: u8 = 0x11;
const PROTOCOL_AT: usize = 23;

/// Ethernet and IPv4 for UDP. The probe goes by UDP's length, so IP's is left out.
fn ipv4(payload: &[u8]) -> Vec<u8> {
    [&[2; 12][..], &[8, 0, 0x45, 0x6a, 0, 0, 0, 0, 0x40, 0, 64, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2], payload]
        .concat()
}

/// UDP, the BTH, and zeros for the extension headers. A WRITE has 4,096 bytes of payload, which the mirror truncates.
fn transport(opcode: u8, psn: u32) -> Vec<u8> {
    let length: u16 = match opcode {
        ACK => 28,
        READ_REQUEST => 40,
        WRITE_MIDDLE | WRITE_LAST => 24 + 4096,
        READ_FIRST | READ_LAST => 28 + 4096,
        _ => 40 + 4096,
    };
    let udp = [0xc000, PORTS.roce, length, 0].map(u16::to_be_bytes).concat();
    [&udp[..], &[opcode, 0, 0xff, 0xff, 0, 0, 0, 5], &psn.to_be_bytes(), &[0; 20]].concat()
}

pub fn check(object: &[u8]) -> Result<()> {
    let mut plain = Settings { seed: SEED, windows: 1, ..Settings::new_zeroed() };
    plain.rules.ports = PORTS;
    let recording = Settings { record: 1, is_special: 1, ..plain };
    let mut grown = Vec::new();
    for ((name, limit, frame), settings) in
        CASES.map(|case| (case, plain)).into_iter().chain([(RECORDED, recording)])
    {
        let trace =
            trace(object, frame, &settings).with_context(|| format!("cannot run the probe on {name}"))?;
        if std::env::var_os("ROCEMON_TRACE").is_some() {
            println!("{trace:?}");
        }
        println!("{name} takes {} instructions", trace.len());
        grown.extend((trace.len() > limit).then(|| format!("{name} took {limit} before")));
    }
    ensure!(grown.is_empty(), "{}; read the fast path with `llvm-objdump -d`", grown.join(", "));
    Ok(())
}

/// The hot line, the reorder window and the counters after a flow has had its earlier packets.
fn warm_up(frame: fn(u32) -> Vec<u8>, rules: &Rules) -> (HotLine, Window, Counters) {
    let (window, asked_for) = (Window::default(), AskedFor::new_zeroed());
    let (mut slot, line, mut packet) = (Slot::new_zeroed(), HotLine::default(), Headers::default());
    let mut counters = Counters::new_zeroed();
    for number in 0..EARLIER_PACKETS {
        let frame = frame(number);
        (packet.frame_len, packet.first_buffer_len) = (frame.len() as u32, frame.len() as u32);
        classify(&frame[..], Link::Ethernet, Arrival::default(), rules, &mut packet, &mut counters, || 1);
        if number == 0 {
            slot.claim(&line, &packet, &SEED, 1);
            if packet.opcode.starts_rc_send() {
                slot.flow.sample_storage(&line, 0);
            }
        }
        // As the engine does, once it has recognised a thin mirror.
        if number == EARLIER_PACKETS / 2
            && (slot.flow.lacks_middles() || slot.flow.acked().is_some_and(|psn| psn.get() > 2 * number))
        {
            slot.flow.set_thin(&line, true);
        }
        let now = Now { time: 1, ticks: 1, clock: CoarseClock::EXACT, cpu: 0, has_contended: false };
        let (mut step, mut signal) = (WindowStep::default(), Signal::new_zeroed());
        step.lookup = Lookup::of(packet.psn, Some(&window), &asked_for);
        slow_step(&mut slot, &line, &packet, &now, &mut step, &mut signal);
        if slot.flow.needs_window(&packet, &step) {
            let role = Role::of(packet.info);
            slot.flow.open_window(role, &window);
            slot.flow.update_window(
                role,
                (&line, &window),
                &step,
                &mut signal,
                &mut WindowCopy::new_zeroed(),
            );
        }
    }
    (line, window, counters)
}

fn trace(object: &[u8], frame: fn(u32) -> Vec<u8>, settings: &Settings) -> Result<Vec<usize>> {
    let (elf, mut machine) = (object::File::parse(object)?, Machine::default());
    machine.allows_precise_time = settings.record != 0;
    let (mut line, mut window, counters) = warm_up(frame, &settings.rules);
    let number = direct_line(line.key().0, line.key().1);
    let named = HashMap::from([
        ("LINES", machine.add_array(number, line.as_mut_bytes())),
        ("LINE_SLOTS", machine.add_array(number / 2, &[0; 8])),
        ("COUNTERS", machine.add_array(0, counters.as_bytes())),
        ("WINDOWS", machine.add_array(0, window.as_mut_bytes())),
        ("ASKED_FOR", machine.add_array(0, &[0; size_of::<AskedFor>()])),
        ("HEADER_RINGS", machine.add_array(0, &[0; size_of::<SharedHeaderRing>()])),
        ("CONTROL", machine.add_array(0, &[0; size_of::<Control>()])),
        ("SETTINGS", machine.add(settings.as_bytes())),
    ]);

    let entry = elf.symbol_by_name("rocemon_xdp").context("there is no entry point")?;
    let entry_section =
        elf.section_by_index(entry.section_index().context("the entry point has no code")?)?;
    let functions = elf.section_by_name(".text").context("there are no functions")?;
    let (mut code, mut constants, mut sections) = (Vec::new(), HashMap::new(), HashMap::new());
    for part in [&functions, &entry_section] {
        for (offset, relocation) in part.relocations() {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { continue };
            let symbol = elf.symbol_by_index(symbol)?;
            let section = elf.section_by_index(symbol.section_index().context("a symbol is undefined")?)?;
            let data = section.data()?;
            let value = match named.get(symbol.name()?) {
                Some(&address) => address,
                None if section.index() == functions.index() => symbol.address() / 8,
                None => {
                    *sections.entry(section.index()).or_insert_with(|| machine.add(data)) + symbol.address()
                }
            };
            constants.insert((code.len() + offset as usize) / 8, value);
        }
        code.extend(part.data()?);
    }

    let frame = frame(EARLIER_PACKETS);
    let start = machine.add(&frame) as u32;
    let context = machine.add([start, start + frame.len() as u32, 0, 0, 0].as_bytes());
    machine.run(&code, (functions.size() + entry.address()) as usize / 8, context, |at| {
        constants.get(&at).copied()
    })
}
