//! The two ways in which a table is bounded: it forgets old keys, or it refuses new ones.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::Deref;

use foldhash::HashMap;

/// A map that forgets the keys that have not been written lately. It holds at least the last `capacity / 2` of them,
/// and no more than `capacity`.
pub struct RecentMap<K, V> {
    young: HashMap<K, V>,
    old: HashMap<K, V>,
    capacity: usize,
}

impl<K: Hash + Eq, V> RecentMap<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { young: HashMap::default(), old: HashMap::default(), capacity }
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.young.get(key).or_else(|| self.old.get(key))
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        self.young.remove(key).or_else(|| self.old.remove(key))
    }

    pub fn entry(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        if self.young.len() >= self.capacity / 2 && !self.young.contains_key(&key) {
            let value = self.old.remove(&key).unwrap_or_default();
            return self.insert(key, value);
        }
        self.young.entry(key).or_insert_with_key(|key| self.old.remove(key).unwrap_or_default())
    }

    pub fn insert(&mut self, key: K, value: V) -> &mut V {
        if self.young.len() >= self.capacity / 2 {
            std::mem::swap(&mut self.old, &mut self.young);
            self.young.clear();
        }
        self.old.remove(&key);
        self.young.entry(key).insert_entry(value).into_mut()
    }
}

/// A map that takes no new key once it has `CAPACITY`.
#[derive(Debug)]
pub struct CappedMap<K, V, const CAPACITY: usize>(BTreeMap<K, V>);

impl<K: Ord, V, const CAPACITY: usize> CappedMap<K, V, CAPACITY> {
    pub fn entry_with(&mut self, key: K, new: impl FnOnce() -> V) -> Option<&mut V> {
        if self.is_full() { self.0.get_mut(&key) } else { Some(self.0.entry(key).or_insert_with(new)) }
    }

    pub fn entry(&mut self, key: K) -> Option<&mut V>
    where
        V: Default,
    {
        self.entry_with(key, V::default)
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= CAPACITY
    }
}

impl<K, V, const CAPACITY: usize> Default for CappedMap<K, V, CAPACITY> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K, V, const CAPACITY: usize> Deref for CappedMap<K, V, CAPACITY> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_value_does_not_come_back() {
        let mut map = RecentMap::new(4);
        for (key, value) in [('a', 1), ('b', 2), ('a', 3)] {
            map.insert(key, value);
        }
        assert_eq!(map.remove(&'a'), Some(3));
        assert_eq!((map.get(&'a'), map.get(&'b')), (None, Some(&2)));
    }
}
