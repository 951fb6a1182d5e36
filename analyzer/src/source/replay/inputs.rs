//! The frames of a replay: those of one tap as they are read, or those of several with each packet once.

use std::time::Duration;

use anyhow::Result;

use crate::source::file::{Batch, Captures, Problem, Status};
use crate::source::taps::Taps;
use crate::source::{AnalysisOptions, ReplayOptions, datapath};

pub enum Inputs {
    OneTap(Box<Captures>),
    Several(Box<Taps>),
}

macro_rules! either {
    ($inputs:expr, $it:ident => $call:expr) => {
        match $inputs {
            Inputs::OneTap($it) => $call,
            Inputs::Several($it) => $call,
        }
    };
}

/// The methods are those of [`Captures`].
impl Inputs {
    pub fn open(analysis: &AnalysisOptions, replay: &ReplayOptions) -> Result<Self> {
        Ok(match Taps::open(replay, datapath::rules(analysis)?)? {
            Some(taps) => Self::Several(Box::new(taps)),
            None => Self::OneTap(Box::new(Captures::open(&replay.files)?)),
        })
    }

    pub fn read(&mut self, timeout: Duration, visit: impl FnOnce(Batch<'_>) -> usize) -> Result<Status> {
        either!(self, it => it.read(timeout, visit))
    }

    pub fn interfaces(&self) -> &[String] {
        either!(self, it => it.interfaces())
    }

    pub fn progress(&self) -> (u64, Option<u64>) {
        either!(self, it => it.progress())
    }

    pub fn take_problems(&mut self) -> Vec<Problem> {
        either!(self, it => it.take_problems())
    }
}
