use std::hash::Hash;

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
        if !self.young.contains_key(&key) {
            let value = self.old.remove(&key).unwrap_or_default();
            return self.insert(key, value);
        }
        self.young.entry(key).or_default()
    }

    pub fn insert(&mut self, key: K, value: V) -> &mut V {
        if self.young.len() >= self.capacity / 2 {
            self.old = std::mem::take(&mut self.young);
        }
        self.old.remove(&key);
        self.young.entry(key).insert_entry(value).into_mut()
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
