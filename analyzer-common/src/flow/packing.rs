//! A [`FlowState`] in two parts, as the probe stores it: what every flow uses, and what stays zero in a flow that has
//! had no trouble, no READ and no CNP.

use core::mem::offset_of;

use zerocopy::{FromBytes, IntoBytes, transmute_mut};

use super::FlowState;
use super::duplicates::Recent;
use super::state::flag;
use crate::Shared;

const USUAL_WORDS: usize = (offset_of!(FlowState, recent) + Recent::USUAL_BYTES) / 8;
const RARE_WORDS: usize = size_of::<FlowState>() / 8 - USUAL_WORDS;

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct Words {
    usual: [u64; USUAL_WORDS],
    rare: [u64; RARE_WORDS],
}

#[derive(FromBytes)]
#[repr(C)]
pub struct UsualState {
    words: [Shared<u64>; USUAL_WORDS],
    /// By role. Every flow has one gap: the PSNs before its first.
    newest_gaps: [Shared<u64>; 2],
}

#[derive(FromBytes)]
#[repr(transparent)]
pub struct RareState([Shared<u64>; RARE_WORDS]);

impl UsualState {
    /// Makes it that of a flow that has had no packet.
    #[inline(always)]
    pub fn clear(&self) {
        self.words.iter().for_each(|word| word.set(0));
        self.newest_gaps.iter().for_each(|word| word.set(0));
    }
}

impl FlowState {
    #[inline(always)]
    fn words(&mut self) -> &mut Words {
        transmute_mut!(self)
    }

    /// `rare` is called only if the flow has that part, and is to call [`FlowState::unpack_rare`].
    #[inline(always)]
    pub fn unpack(&mut self, usual: &UsualState, rare: impl FnOnce(&mut Self) -> Option<()>) {
        load(&mut self.words().usual, &usual.words);
        if !self.has(flag::HAS_RARE_STATE) || rare(self).is_none() {
            self.words().rare = [0; RARE_WORDS];
        }
        self.flags &= !flag::HAS_RARE_STATE;
        for role in 0..2 {
            self.gaps[role].replace_newest(usual.newest_gaps[role].get());
        }
    }

    #[inline(always)]
    pub fn unpack_rare(&mut self, rare: &RareState) {
        load(&mut self.words().rare, &rare.0);
    }

    /// Leaves this state unfit for use. `rare` is called only if the flow needs that part. If it gives none, that part
    /// is lost, and the result is false.
    #[inline(always)]
    pub fn pack<'a>(&mut self, usual: &UsualState, rare: impl FnOnce() -> Option<&'a RareState>) -> bool {
        for role in 0..2 {
            usual.newest_gaps[role].set(self.gaps[role].replace_newest(0));
        }
        let is_needed = self.words().rare.iter().fold(0, |any, word| any | word) != 0;
        let rare = is_needed.then(rare).flatten();
        if let Some(rare) = rare {
            store(&rare.0, &self.words().rare);
            self.flags |= flag::HAS_RARE_STATE;
        }
        store(&usual.words, &self.words().usual);
        rare.is_some() == is_needed
    }
}

#[inline(always)]
fn load<const N: usize>(to: &mut [u64; N], from: &[Shared<u64>; N]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to = from.get());
}

#[inline(always)]
fn store<const N: usize>(to: &[Shared<u64>; N], from: &[u64; N]) {
    to.iter().zip(from).for_each(|(to, &from)| to.set(from));
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    #[test]
    fn every_bit_comes_back_and_only_rare_ones_need_the_second_part() {
        let (usual, rare) = (UsualState::new_zeroed(), RareState::new_zeroed());
        let mut rare_bits = 0;
        for bit in 0..8 * size_of::<FlowState>() {
            let mut state = FlowState::new_zeroed();
            state.as_mut_bytes()[bit / 8] = 1 << (bit % 8);
            state.flags &= !flag::HAS_RARE_STATE;
            let mut copy = state;
            assert!(copy.pack(&usual, || Some(&rare).inspect(|_| rare_bits += 1)));
            copy.as_mut_bytes().fill(0xff);
            copy.unpack(&usual, |flow| Some(&rare).map(|rare| flow.unpack_rare(rare)));
            assert_eq!(copy.as_bytes(), state.as_bytes(), "bit {bit}");
        }
        assert_eq!(rare_bits / 8 + size_of::<UsualState>(), size_of::<FlowState>());
    }

    #[test]
    fn a_rare_part_with_no_room_is_reported_and_the_counts_are_kept() {
        let (usual, mut state) = (UsualState::new_zeroed(), FlowState::new_zeroed());
        (state.packets, state.cnps) = (7, 3);
        assert!(!state.pack(&usual, || None));
        state.unpack(&usual, |_| unreachable!());
        assert_eq!((state.packets, state.cnps), (7, 0));
    }
}
