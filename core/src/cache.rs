//! A bounded map shared between threads.

use std::hash::Hash;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Keeps at most `capacity` entries. When it is full, the half that was used longest ago goes.
pub(crate) struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    /// Each value, and the tick of its last use.
    entries: FxHashMap<K, (V, u64)>,
    tick: u64,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, state: Mutex::new(State { entries: FxHashMap::default(), tick: 0 }) }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let State { entries, tick } = &mut *self.state.lock();
        let (value, used) = entries.get_mut(key)?;
        *tick += 1;
        *used = *tick;
        Some(value.clone())
    }

    /// Returns the value now under `key`, which is another thread's if that was first.
    pub fn insert(&self, key: K, value: V) -> V {
        let State { entries, tick } = &mut *self.state.lock();
        if entries.len() >= self.capacity {
            let mut ticks: Vec<u64> = entries.values().map(|&(_, used)| used).collect();
            let median = *ticks.select_nth_unstable(self.capacity / 2).1;
            entries.retain(|_, (_, used)| *used >= median);
        }
        *tick += 1;
        entries.entry(key).or_insert((value, *tick)).0.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_keeps_what_is_in_use() {
        let cache = Cache::new(8);
        cache.insert(0, "often");
        for key in 1..100 {
            cache.insert(key, "once");
            assert_eq!(cache.get(&0), Some("often"));
            assert!(cache.state.lock().entries.len() <= 8);
        }
        assert_eq!(cache.get(&1), None);
    }
}
