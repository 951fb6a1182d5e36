//! How evidence is added up. Every sum is commutative and associative, so none may use floating point.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::Timestamp;

pub trait Sum: Default {
    fn add(&mut self, more: &Self);

    fn of<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self
    where
        Self: 'a,
    {
        parts.into_iter().fold(Self::default(), |mut sum, part| {
            sum.add(part);
            sum
        })
    }
}

/// Declares a struct that is summed field by field.
macro_rules! summed {
    ($(#[$meta:meta])* $visibility:vis struct $name:ident {
        $($(#[$field_meta:meta])* $field_visibility:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        $visibility struct $name { $($(#[$field_meta])* $field_visibility $field: $type,)* }

        impl $crate::evidence::Sum for $name {
            fn add(&mut self, more: &Self) {
                $($crate::evidence::Sum::add(&mut self.$field, &more.$field);)*
            }
        }
    };
}
pub(crate) use summed;

impl Sum for u64 {
    fn add(&mut self, more: &Self) {
        *self = self.saturating_add(*more);
    }
}

impl Sum for bool {
    fn add(&mut self, more: &Self) {
        *self |= more;
    }
}

/// The later one.
impl Sum for Timestamp {
    fn add(&mut self, more: &Self) {
        *self = (*self).max(*more);
    }
}

/// A time of which a sum keeps the earliest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Earliest(Option<Timestamp>);

impl Earliest {
    pub fn get(self) -> Option<Timestamp> {
        self.0
    }
}

impl From<Timestamp> for Earliest {
    fn from(time: Timestamp) -> Self {
        Self(Some(time))
    }
}

impl Sum for Earliest {
    fn add(&mut self, more: &Self) {
        self.0 = self.0.into_iter().chain(more.0).min();
    }
}

/// A state, and when it held. A sum keeps the latest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Latest<T>(Option<(Timestamp, T)>);

impl<T> Latest<T> {
    pub fn at(time: Timestamp, state: T) -> Self {
        Self(Some((time, state)))
    }

    pub fn get(&self) -> Option<&T> {
        self.0.as_ref().map(|(_, state)| state)
    }
}

impl<T> Default for Latest<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Clone + Ord> Sum for Latest<T> {
    fn add(&mut self, more: &Self) {
        if more.0 > self.0 {
            self.0.clone_from(&more.0);
        }
    }
}

/// A map whose values are summed by key. It is stored as a list, since its keys are no text.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<K, V>(BTreeMap<K, V>);

impl<K: Ord, V: Default> Table<K, V> {
    pub fn at(&mut self, key: K) -> &mut V {
        self.0.entry(key).or_default()
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Clone + Ord, V: Sum> Sum for Table<K, V> {
    fn add(&mut self, more: &Self) {
        more.iter().for_each(|(key, value)| self.at(key.clone()).add(value));
    }
}

impl<K: Ord, V: Sum> FromIterator<(K, V)> for Table<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut table = Self::default();
        entries.into_iter().for_each(|(key, value)| table.at(key).add(&value));
        table
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K, V> DerefMut for Table<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Serialize, V: Serialize> Serialize for Table<K, V> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_seq(&self.0)
    }
}

impl<'de, K: Deserialize<'de> + Ord, V: Deserialize<'de>> Deserialize<'de> for Table<K, V> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Ok(Self(Vec::deserialize(input)?.into_iter().collect()))
    }
}

/// Adds up the counts of equal keys, leaves zeros out, and puts the largest sum first.
pub fn most_first<K: Ord>(counts: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = Vec::from_iter(Table::from_iter(counts.filter(|(_, count)| *count > 0)).0);
    sums.sort_by_key(|&(_, count)| Reverse(count));
    sums
}
