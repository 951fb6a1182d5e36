//! An RC requester and responder, with go-back-N.

use std::ops::Range;

use rocemon::synth::{op, syndrome};

/// PSNs here count from 0 and do not wrap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wire {
    pub opcode: u8,
    pub psn: u32,
    pub payload: u32,
    /// Of a READ: how much, and from where.
    pub length: u32,
    pub address: u64,
    pub syndrome: u8,
    pub msn: u32,
    pub ip_id: u16,
}

impl Wire {
    /// A READ request takes one for each packet of its response.
    pub fn psns(&self, mtu: u32) -> Range<u32> {
        self.psn
            ..self.psn + if self.opcode == op::READ_REQUEST { self.length.div_ceil(mtu).max(1) } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Send,
    Write,
    Read,
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trigger {
    Nak,
    /// A later response came before a READ's or an atomic's.
    ImpliedNak,
    Timeout,
}

#[derive(Clone, Copy, Debug)]
pub struct Retransmission {
    pub trigger: Trigger,
    pub to: u32,
    pub high: u32,
}

struct Message {
    work: Work,
    first: u32,
    packets: u32,
    bytes: u32,
}

pub struct Requester {
    messages: Vec<Message>,
    mtu: u32,
    window: u32,
    next: u32,
    high: u32,
    /// The oldest PSN not yet acknowledged.
    pub oldest: u32,
    /// It goes back for a missing response once, and then relies on its timer.
    asked_for: Option<u32>,
    pub retransmissions: Vec<Retransmission>,
}

impl Requester {
    pub fn new(work: &[(Work, u32)], mtu: u32, window: u32) -> Self {
        let mut first = 0;
        let message = |&(work, bytes): &(Work, u32)| {
            let packets = if work == Work::Atomic { 1 } else { bytes.div_ceil(mtu).max(1) };
            first += packets;
            Message { work, first: first - packets, packets, bytes }
        };
        let messages = work.iter().map(message).collect();
        Self {
            messages,
            mtu,
            window,
            next: 0,
            high: 0,
            oldest: 0,
            asked_for: None,
            retransmissions: Vec::new(),
        }
    }

    fn message_at(&self, psn: u32) -> Option<&Message> {
        self.messages.get(self.messages.partition_point(|message| message.first + message.packets <= psn))
    }

    pub fn is_waiting(&self) -> bool {
        self.oldest < self.high
    }

    pub fn send(&mut self) -> Option<Wire> {
        let psn = self.next.max(self.oldest);
        let message = self.message_at(psn).filter(|_| psn < self.oldest + self.window)?;
        let (done, is_last) = ((psn - message.first) * self.mtu, psn + 1 == message.first + message.packets);
        let position = match (psn == message.first, is_last) {
            (true, false) => 0,
            (false, false) => 1,
            (false, true) => 2,
            (true, true) => 4,
        };
        let data = Wire { psn, payload: (message.bytes - done).min(self.mtu), ..Wire::default() };
        let (packet, next) = match message.work {
            Work::Send => (Wire { opcode: op::SEND_FIRST + position, ..data }, psn + 1),
            Work::Write => {
                (Wire { opcode: op::WRITE_FIRST + position, length: message.bytes, ..data }, psn + 1)
            }
            Work::Atomic => (Wire { opcode: op::FETCH_ADD, payload: 0, ..data }, psn + 1),
            Work::Read => {
                let (length, address) =
                    (message.bytes - done, u64::from(message.first) << 20 | u64::from(done));
                (
                    Wire { opcode: op::READ_REQUEST, payload: 0, length, address, ..data },
                    message.first + message.packets,
                )
            }
        };
        (self.next, self.high) = (next, self.high.max(next));
        Some(packet)
    }

    pub fn receive(&mut self, packet: Wire) {
        let is_nak = packet.syndrome == syndrome::SEQUENCE;
        if packet.psn < self.oldest {
            return;
        }
        let covered = packet.psn + u32::from(packet.opcode == op::ACK && !is_nak);
        while self.oldest < covered
            && self.message_at(self.oldest).is_some_and(|it| matches!(it.work, Work::Send | Work::Write))
        {
            self.oldest += 1;
        }
        if self.oldest < covered {
            if self.asked_for.replace(self.oldest) != Some(self.oldest) {
                self.go_back(Trigger::ImpliedNak);
            }
        } else if is_nak {
            self.go_back(Trigger::Nak);
        } else if packet.opcode != op::ACK {
            self.oldest += 1;
        }
    }

    pub fn go_back(&mut self, trigger: Trigger) {
        self.retransmissions.push(Retransmission { trigger, to: self.oldest, high: self.high });
        self.next = self.oldest;
    }
}

#[derive(Default)]
pub struct Responder {
    pub mtu: u32,
    expected: u32,
    has_sent_nak: bool,
    completed: u32,
}

impl Responder {
    pub fn new(mtu: u32) -> Self {
        Self { mtu, ..Self::default() }
    }

    pub fn receive(&mut self, packet: Wire) -> Vec<Wire> {
        let span = packet.psns(self.mtu).len() as u32;
        let ends =
            !matches!(packet.opcode, op::SEND_FIRST | op::SEND_MIDDLE | op::WRITE_FIRST | op::WRITE_MIDDLE);
        if packet.psn == self.expected {
            (self.expected, self.has_sent_nak) = (self.expected + span, false);
            self.completed += u32::from(ends);
        }
        let response = Wire {
            opcode: op::ACK,
            psn: packet.psn,
            syndrome: syndrome::ACK,
            msn: self.completed,
            ..Wire::default()
        };
        if packet.psn > self.expected {
            let nak = Wire { psn: self.expected, syndrome: syndrome::SEQUENCE, ..response };
            return if std::mem::replace(&mut self.has_sent_nak, true) { Vec::new() } else { vec![nak] };
        }
        let data = |index: u32| {
            let opcode = match (index == 0, index + 1 == span) {
                (true, true) => op::READ_ONLY,
                (true, false) => op::READ_FIRST,
                (false, false) => op::READ_MIDDLE,
                (false, true) => op::READ_LAST,
            };
            Wire {
                opcode,
                psn: packet.psn + index,
                payload: (packet.length - index * self.mtu).min(self.mtu),
                ..response
            }
        };
        match packet.opcode {
            op::READ_REQUEST => (0..span).map(data).collect(),
            op::FETCH_ADD => vec![Wire { opcode: op::ATOMIC_ACK, ..response }],
            _ if ends || packet.psn % 4 == 3 => vec![response],
            _ => Vec::new(),
        }
    }
}
