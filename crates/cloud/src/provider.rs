//! The interface of every back end.

use std::time::Duration;

use futures::future::BoxFuture;
use windlass_core::Time;
use windlass_core::object::{Fault, FaultKind, Instance, InstanceState, Name, Order, Stock};

/// A condition's message may be longer, but nobody reads it.
const MAX_WORDS_BYTES: usize = 1024;

pub type Reply<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// One group of machines at one provider.
///
/// Every call is safe to repeat, also from another process, and may be dropped at any point. One
/// that succeeds has been accepted; the machines follow later, or never. [`crate::Paced`] adds the
/// time limit and the patience.
pub trait Provider: Send + Sync {
    fn observe(&self) -> Reply<'_, Stock>;

    /// Raises the size to `order.size`. A provider that is there already does nothing.
    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()>;

    /// Deletes exactly these instances and lowers the size by as many. One that is unknown or
    /// already leaving is passed over.
    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()>;

    /// Lowers the size towards `size`, giving up only what has no machine.
    fn cancel(&self, size: u32) -> Reply<'_, ()>;
}

/// Each holds the provider's own words, which must be free of credentials.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// It was turned down, or never sent.
    #[error("{}", .0.words)]
    Failed(Fault),
    /// It may be repeated, after `delay` if the provider names one.
    #[error("{words}")]
    Throttled { delay: Option<Duration>, words: Name },
    /// It may have taken effect.
    #[error("{0}")]
    Uncertain(Name),
}

impl Error {
    pub fn failed(kind: FaultKind, words: impl AsRef<str>) -> Self {
        Self::Failed(fault(kind, words))
    }

    pub fn misconfigured(words: impl AsRef<str>) -> Self {
        Self::failed(FaultKind::Misconfigured, words)
    }

    pub fn throttled(delay: Option<Duration>, words: impl AsRef<str>) -> Self {
        Self::Throttled { delay, words: one_line(words.as_ref()) }
    }

    pub fn uncertain(words: impl AsRef<str>) -> Self {
        Self::Uncertain(one_line(words.as_ref()))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Failed(fault) => fault,
            Error::Throttled { words, .. } | Error::Uncertain(words) => {
                Self { kind: FaultKind::Unreachable, words }
            }
        }
    }
}

/// With the words on one line of bounded length.
pub fn fault(kind: FaultKind, words: impl AsRef<str>) -> Fault {
    Fault { kind, words: one_line(words.as_ref()) }
}

fn one_line(text: &str) -> Name {
    let text = &text[..text.floor_char_boundary(MAX_WORDS_BYTES)];
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").into()
}

pub(crate) fn time(timestamp: jiff::Timestamp) -> Time {
    Time(timestamp.as_millisecond())
}

/// How many of them count towards the size.
pub(crate) fn staying(instances: &[Instance]) -> u32 {
    let staying = instances.iter().filter(|instance| instance.state != InstanceState::Deleting);
    staying.count().try_into().unwrap_or(u32::MAX)
}

/// Those of `ids` that can be deleted. To name one that is leaving may lower the size again.
pub(crate) fn removable<'a>(instances: &'a [Instance], ids: &[Name]) -> Vec<&'a str> {
    let named = instances.iter().filter(|instance| ids.contains(&instance.id));
    named.filter(|it| it.state != InstanceState::Deleting).map(|it| &*it.id).collect()
}
