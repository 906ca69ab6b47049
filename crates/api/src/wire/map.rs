//! Labels, annotations and resource lists.

use std::cell::RefCell;
use std::fmt;
use std::hash::BuildHasher;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use rustc_hash::FxBuildHasher;
use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use windlass_core::object::{Labels, Name};

use crate::{Quantity, keys};

/// A small map, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Map<V>(Vec<(Name, V)>);

pub type Strings = Map<Name>;
pub type Amounts = Map<Quantity>;

impl<V> Map<V> {
    fn find(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(name, _)| (**name).cmp(key))
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        self.find(key).ok().map(|index| &self.0[index].1)
    }

    pub fn insert(&mut self, key: &str, value: V) {
        match self.find(key) {
            Ok(index) => self.0[index].1 = value,
            Err(index) => self.0.insert(index, (shared(key), value)),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &V)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<V: Clone> Map<V> {
    /// Adds the entries of `other`, and combines the values of keys that are in both.
    pub fn merge(&mut self, other: &Self, combine: impl Fn(V, V) -> V) {
        for (key, theirs) in &other.0 {
            match self.find(key) {
                Ok(index) => self.0[index].1 = combine(self.0[index].1.clone(), theirs.clone()),
                Err(index) => self.0.insert(index, (key.clone(), theirs.clone())),
            }
        }
    }

    /// Adds the entries of `defaults` whose keys are missing.
    pub fn fill(&mut self, defaults: &Self) {
        self.merge(defaults, |ours, _| ours);
    }
}

impl Strings {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key).map(|value| &**value)
    }

    pub fn to_labels(&self) -> Labels {
        self.0.iter().cloned().collect()
    }
}

/// Only the annotations that we read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Annotations(Strings);

impl Deref for Annotations {
    type Target = Strings;

    fn deref(&self) -> &Strings {
        &self.0
    }
}

impl DerefMut for Annotations {
    fn deref_mut(&mut self) -> &mut Strings {
        &mut self.0
    }
}

/// Most keys and values recur in thousands of objects. A fixed table of recent ones lets those
/// share one allocation, and cannot grow.
pub(crate) fn shared(text: &str) -> Name {
    const SLOTS: usize = 4096;
    const LONGEST: usize = 128;
    thread_local! {
        static RECENT: RefCell<Vec<Name>> = RefCell::new(vec![Name::default(); SLOTS]);
    }
    if text.len() > LONGEST {
        return text.into();
    }
    RECENT.with_borrow_mut(|recent| {
        let slot = &mut recent[FxBuildHasher.hash_one(text) as usize % SLOTS];
        if **slot != *text {
            *slot = text.into();
        }
        slot.clone()
    })
}

#[derive(Default)]
struct Shared(Name);

impl From<Shared> for Name {
    fn from(text: Shared) -> Name {
        text.0
    }
}

impl<'de> Deserialize<'de> for Shared {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_str(Self::default())
    }
}

impl Visitor<'_> for Shared {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        Ok(Self(shared(text)))
    }
}

/// Reads values as `W`, stores them as `V`, and skips the keys that `keep` refuses.
struct Entries<W, V> {
    keep: fn(&str) -> bool,
    types: PhantomData<(W, V)>,
}

impl<'de, W: Deserialize<'de> + Default + Into<V>, V> Visitor<'de> for Entries<W, V> {
    type Value = Map<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Map<V>, A::Error> {
        let mut entries: Vec<(Name, V)> = Vec::new();
        while let Some(Shared(key)) = source.next_key()? {
            if (self.keep)(&key) {
                entries.push((key, source.next_value::<Option<W>>()?.unwrap_or_default().into()));
            } else {
                source.next_value::<IgnoredAny>()?;
            }
        }
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        match entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            Some(pair) => Err(de::Error::custom(format_args!("duplicate key {:?}", pair[0].0))),
            None => Ok(Map(entries)),
        }
    }
}

impl<'de> Deserialize<'de> for Strings {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Entries::<Shared, _> { keep: |_| true, types: PhantomData })
    }
}

impl<'de> Deserialize<'de> for Amounts {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        source.deserialize_map(Entries::<Quantity, _> { keep: |_| true, types: PhantomData })
    }
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let entries = Entries::<Shared, _> { keep: keys::is_read_annotation, types: PhantomData };
        source.deserialize_map(entries).map(Self)
    }
}
