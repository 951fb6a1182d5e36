//! The probe's table while another CPU uses it, and what it keeps outside its array of slots.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};

use aya::maps::Map;
use aya_obj::programs::XdpAttachType;
use rocemon_common::probe::{Contended, MAPPED_ITEMS, StoredSlot};
use rocemon_common::wire::Headers;
use rocemon_testkit::wire::two_cpus;
use rustix::thread::{CpuSet, sched_setaffinity};

use super::*;
use crate::source::datapath::tests::{numbered, packet, signals};
use crate::source::datapath::{KernelReplay, ReplayTable, Userspace};
use crate::synth::{Packet, op};

/// Runs the probe as `live` has it, on the CPU of the thread that sends.
struct Wire(Xdp);

impl Wire {
    fn send(&self, frame: &[u8]) {
        self.0.test_run(TestRunOptions { data_in: Some(frame), ..TestRunOptions::new() }).unwrap();
    }
}

/// Binds this thread to one CPU, and gives another.
fn live_probe(max_flows: u32) -> (Probe, Wire, CpuSet) {
    let mut probe =
        Probe::load(&AnalysisOptions { max_flows, ..Default::default() }, ProbeMode::default()).unwrap();
    drop(probe.start_clock().unwrap());
    let info = Programs::default().xdp(&mut probe.object).unwrap().0.info().unwrap();
    let wire = Wire(Xdp::from_program_info(info, "probe".into(), XdpAttachType::Interface).unwrap());
    let [own, other] = two_cpus();
    sched_setaffinity(None, &own).unwrap();
    (probe, wire, other)
}

fn write(qpn: u32, psn: u32) -> Vec<u8> {
    packet(op::WRITE_ONLY, qpn, psn).frame()
}

fn first_slot(probe: &Probe) -> Mapped<StoredSlot> {
    Mapped::new(&probe.object, "SLOTS", 1).unwrap()
}

fn untracked(probe: &Probe) -> u64 {
    probe.counters().iter().map(|cpu| cpu.untracked_packets).sum()
}

#[test]
#[ignore = "needs root"]
fn a_slot_whose_lock_is_held_for_long_counts_packets_and_is_still_read() {
    let (probe, wire, _) = live_probe(64);
    wire.send(&write(5, 0));
    let slots = first_slot(&probe);
    let toggle_lock = move || slots.items()[0].lock.set(slots.items()[0].lock.get() + 1);
    toggle_lock();
    (10..13).for_each(|psn| wire.send(&write(5, psn)));
    let holder = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(300));
        toggle_lock();
    });
    let flow = probe.read(SlotId(0)).unwrap().flow;
    assert_eq!((flow.packets, flow.messages, flow.bytes, flow.contended), (4, 4, 4 * 60, 3));
    holder.join().unwrap();
}

/// Each packet skips a PSN, which is a signal unless a contended packet excuses it.
#[test]
#[ignore = "needs root"]
fn each_packet_that_another_cpu_counts_as_contended_excuses_a_gap() {
    const PACKETS: u32 = 40_000;
    let (mut probe, wire, other_cpu) = live_probe(64);
    wire.send(&write(5, 0));
    let (slots, is_done) = (first_slot(&probe), &AtomicBool::new(false));
    let (gaps, contended) = std::thread::scope(|scope| {
        let other = scope.spawn(move || {
            sched_setaffinity(None, &other_cpu).unwrap();
            // SAFETY: the word is aligned, and the probe too changes it only atomically.
            let word = unsafe { AtomicU64::from_ptr(slots.items()[0].contended.as_ptr()) };
            let mut added = 0;
            while !is_done.load(SeqCst) {
                if word.load(SeqCst) == 0 {
                    added += 1;
                    // So that it comes at every point of a step.
                    (0..added % 401).for_each(|_| std::hint::spin_loop());
                    word.fetch_add(Contended::of(&Headers::default()).0, SeqCst);
                }
            }
            added - u32::from(word.load(SeqCst) != 0)
        });
        let mut gaps = 0;
        for number in 1..=PACKETS {
            wire.send(&write(5, 2 * number));
            gaps +=
                signals(&mut probe).iter().filter(|it| it.event == rocemon_common::flow::Event::Gap).count();
        }
        is_done.store(true, SeqCst);
        (gaps as u32, other.join().unwrap())
    });
    assert_eq!(gaps + contended, PACKETS);
}

/// A CPU finds a line with no barrier, so it may read the slot that the line's last flow had.
#[test]
#[ignore = "needs root"]
fn a_line_that_names_another_flows_slot_counts_nothing_there() {
    let (mut probe, wire, _) = live_probe(64);
    // Only the slow path reads two tags. Flows in lockstep fit each other's predictions.
    let send = |qpn, psn| {
        let frame = write(qpn, psn);
        wire.send(&[&frame[..12], &[0x81, 0, 0, 1, 0x81, 0, 0, 2], &frame[12..]].concat());
    };
    (0..300).for_each(|psn| [5, 6].into_iter().for_each(|qpn| send(qpn, psn)));
    let line = first_slot(&probe).items()[0].line.get();
    let mut line_slots = Array::<_, [u32; 2]>::try_from(probe.object.map_mut("LINE_SLOTS").unwrap()).unwrap();
    line_slots.set(line / 2, [1; 2], 0).unwrap();
    [300, 400].into_iter().for_each(|psn| send(5, psn));
    let [own, other] = [0, 1].map(|slot| probe.read(SlotId(slot)).unwrap().flow.packets);
    assert_eq!((own + untracked(&probe), other), (302, 300));
}

#[test]
#[ignore = "needs root"]
fn flows_that_are_evicted_under_traffic_from_another_cpu_lose_no_packet() {
    const FLOWS: usize = 8;
    const EACH: u32 = 20_000;
    let (mut probe, wire, other_cpu) = live_probe(64);
    let (mut counted, mut evictions) = ([0; FLOWS], 0);
    let mut count = |slot: Slot| counted[slot.key.qpn().get() as usize % FLOWS] += slot.frames();
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            sched_setaffinity(None, &other_cpu).unwrap();
            (0..EACH).for_each(|psn| (0..FLOWS as u32).for_each(|flow| wire.send(&write(8 + flow, psn))));
        });
        while !sender.is_finished() {
            for slot in (0..probe.extent()).map(SlotId) {
                let evicted = probe.read(slot).filter(|it| probe.evict(slot, it.frames()));
                evictions += evicted.map(&mut count).into_iter().count();
            }
            // Long enough for a flow to be predicted again, and for its lines not to run out.
            std::thread::sleep(Duration::from_millis(1));
            signals(&mut probe);
        }
    });
    std::thread::sleep(Duration::from_millis(50));
    signals(&mut probe);
    (0..probe.extent()).filter_map(|slot| probe.read(SlotId(slot))).for_each(count);
    assert!(evictions > 0);
    assert_eq!((counted, untracked(&probe)), ([EACH.into(); FLOWS], 0), "{evictions} evictions");
}

#[test]
#[ignore = "needs root"]
fn a_full_table_has_room_for_every_flow_and_again_once_they_are_evicted() {
    const FLOWS: u32 = 40_000;
    let (mut probe, wire, _) = live_probe(FLOWS);
    for first in [0, FLOWS] {
        (first..first + FLOWS).for_each(|qpn| wire.send(&write(2 + qpn, 0)));
        assert_eq!((probe.extent(), untracked(&probe)), (FLOWS, 0));
        assert!((0..FLOWS).all(|slot| probe.evict(SlotId(slot), 1)));
        std::thread::sleep(Duration::from_millis(50));
        signals(&mut probe);
    }
}

/// Each has hosts of its own, and the last few are sprayed: their addressings, gaps and windows lie in pages.
#[test]
#[ignore = "needs root"]
fn slots_that_spill_into_pages_read_as_those_of_replay() {
    const FLOWS: u32 = MAPPED_ITEMS + 20;
    let of = |flow: u32, psn| Packet {
        src: [0xfd00, 0, 0, 0, 0, 0, 1, flow as u16].into(),
        ..packet(op::WRITE_ONLY, 5, psn)
    };
    let sprayed =
        (1..1500).flat_map(|at| (FLOWS - 3..FLOWS).map(move |flow| of(flow, at / 64 * 64 + at * 37 % 64)));
    let options = AnalysisOptions { max_flows: 5 * MAPPED_ITEMS, ..Default::default() };
    let (mut kernel, mut replay) = (KernelReplay::new(&options).unwrap(), Userspace::new(&options).unwrap());
    for (number, packet) in (1..).zip((0..FLOWS).map(|flow| of(flow, 0)).chain(sprayed)) {
        let data = &packet.frame();
        assert_eq!(
            kernel.feed(&numbered(data, number)).unwrap(),
            replay.feed(&numbered(data, number)).unwrap()
        );
    }
    let account = |table: &dyn FlowTable, slot| {
        let Slot { key, origin, flow, .. } = table.read(slot).unwrap();
        let gaps = table.window(slot).map(|window| window.gaps().collect::<Vec<_>>());
        (key, origin.as_bytes().to_vec(), flow.packets, flow.messages, flow.reorder_depth(), gaps)
    };
    for slot in (0..FLOWS).map(SlotId) {
        assert_eq!(account(kernel.table(), slot), account(&replay, slot));
    }
    let (.., depth, gaps) = account(kernel.table(), SlotId(FLOWS - 1));
    assert!(depth.is_some() && gaps.is_some_and(|gaps| !gaps.is_empty()));
}

#[test]
#[ignore = "needs root"]
fn the_maps_of_the_default_table_take_under_50_megabytes() {
    let (probe, ..) = live_probe(AnalysisOptions::default().max_flows);
    let locked_bytes = |(_, map): (&str, &Map)| {
        let Map::Array(array) = map else { return None };
        let info = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", array.fd().as_fd().as_raw_fd()));
        info.unwrap().lines().find_map(|line| line.strip_prefix("memlock:")?.trim().parse::<u32>().ok())
    };
    let bytes = probe.object.maps().filter_map(locked_bytes).sum::<u32>() + RING_BYTES;
    assert!((30_000_000..50_000_000).contains(&bytes), "{bytes}");
}
