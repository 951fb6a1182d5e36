//! What a finding rests on, beyond its diagnosis's own fields. The program makes the sentences from it.

use super::storage::{HungTarget, SlowTarget};
use crate::evidence::{Pair, Place, PortErrors};
use crate::model::{DropReport, Label, LinkDirection, Name, Side};

#[derive(Clone, Debug, PartialEq)]
pub enum Basis {
    Unreachable {
        silence: Silence,
        peers: Vec<Name>,
        /// How many routes have stalled.
        stalls: u64,
    },
    Loss(Box<Loss>),
    /// A switch reports drops that no loss on the wire accounts for.
    Drops(DropReport),
    Congestion {
        senders: u64,
        marks: u64,
        cnps: u64,
        packets: u64,
        /// Marks or CNPs for each packet, at the median receiver.
        usual_share: f64,
    },
    Pause(Pause),
    Hang(Hang),
    HungTarget(HungTarget),
    SlowTarget(SlowTarget),
    SlowRank(SlowRank),
    SlowLink {
        bytes_per_s: f64,
        peers_bytes_per_s: f64,
        messages: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Silence {
    /// The suspects have sent nothing since.
    OfHost,
    /// The first suspect still sends, and all the others are silent.
    OfAllPeers,
    /// The suspect is still heard, but its connections make no progress.
    OfPath,
    /// Its neighbours ask for its MAC address, and get no answer.
    Unresolved,
    /// Its own port says that it is down.
    PortDown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Loss {
    pub pattern: LossPattern,
    pub losses: u64,
    /// Of UC packets, between two taps.
    pub gaps: u64,
    pub timeouts: u64,
    /// That crossed the suspect.
    pub packets: u64,
    /// How many pairs of workers suffer, and the sender and the receiver that suffer most.
    pub pairs: usize,
    pub main_pair: [Name; 2],
    /// Nearly all the faults are of `main_pair`.
    pub is_one_way: bool,
    /// The faults and the packets of the traffic that crosses no suspect, if there is any.
    pub elsewhere: Option<(u64, u64)>,
    /// Of most losses.
    pub side: Option<Side>,
    /// Where several taps place most losses, and how many.
    pub place: Option<(Place, u64)>,
    /// How many other pairs of workers have a diagnosis like this one.
    pub alike: usize,
    /// The receiver is diagnosed with congestion too.
    pub is_congested: bool,
    pub drops: Option<DropReport>,
    /// What the suspects' own ports have counted, where they watch them.
    pub ports: Vec<(Name, PortErrors)>,
}

/// What the troubled connections share.
#[derive(Clone, Debug, PartialEq)]
pub enum LossPattern {
    Host,
    /// One pair of hosts, of which the wire shows neither to be the one at fault.
    EitherEnd,
    /// Only the two taps between which they lose.
    Segment,
    /// A label. `rivals` fit about as well.
    Group {
        rivals: Vec<(Label, LinkDirection)>,
    },
    NextHop {
        rivals: Vec<(Label, LinkDirection)>,
    },
    /// So many routes lose, and so many do not, between the `same_hosts` or others.
    Ports {
        lossy: u64,
        clean: u64,
        same_hosts: bool,
    },
    /// A DSCP.
    Class,
    /// They share nothing.
    Spread,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pause {
    pub frames: u64,
    pub paused_s: f64,
    pub judged_s: f64,
    /// How many others send pauses because of it.
    pub followers: u64,
    /// It may itself be paused by one that the taps do not show.
    pub may_be_follower: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hang {
    /// The first of those who wait for it, the nearest first.
    pub waiting: Vec<Name>,
    pub waiting_count: u64,
    pub step_time_s: Option<f64>,
    /// Its NIC acknowledged what its peers sent in this round, so its host and link were up.
    pub is_nic_answering: bool,
    /// An edge on which it owes data.
    pub ends: Pair,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SlowRank {
    /// The others compute for part of the time that they wait for it, so it may cost less.
    pub is_overlapped: bool,
    pub step_time_s: Option<f64>,
    /// At each collective.
    pub lateness_s: Option<f64>,
    pub judged_s: f64,
    /// No connection of the job had a fault in that time.
    pub is_network_clean: bool,
}
