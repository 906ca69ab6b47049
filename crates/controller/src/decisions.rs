//! The engine's actions, as decisions that people read.

use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use windlass_api::sizing::requirements;
use windlass_core::{Action, NodeAction, ProviderCall};

/// A dry run reports a decision again once it has not been made for this long.
const MEMORY: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Deed {
    Bind,
    Wait,
    Evict,
    Admit,
    Buy,
    Drain,
    Release,
    Scale,
    Resize,
}

impl Deed {
    pub const ALL: [Self; 9] = [
        Self::Bind,
        Self::Wait,
        Self::Evict,
        Self::Admit,
        Self::Buy,
        Self::Drain,
        Self::Release,
        Self::Scale,
        Self::Resize,
    ];
}

impl fmt::Display for Deed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub time: Timestamp,
    /// Follows "would".
    pub text: String,
}

pub(crate) fn describe(action: &Action) -> Option<(Deed, &str, String)> {
    Some(match action {
        Action::Bind { pod, node, .. } => {
            (Deed::Bind, &pod.uid, format!("bind {} to {node}", pod.key))
        }
        Action::ReportWait { pod, wait, .. } => {
            (Deed::Wait, &pod.uid, format!("leave {} waiting: {wait}", pod.key))
        }
        Action::Evict { pod, beneficiary, cause } => {
            (Deed::Evict, &pod.uid, format!("evict {} for {beneficiary}: {cause}", pod.key))
        }
        Action::Resize { pod, containers, .. } => {
            let sizes =
                containers.iter().map(|(name, size)| format!("{name} to {}", requirements(size)));
            (
                Deed::Resize,
                &pod.uid,
                format!("resize {}: {}", pod.key, sizes.collect::<Vec<_>>().join(", ")),
            )
        }
        Action::Admit { kind, group } => {
            (Deed::Admit, &group.uid, format!("admit {kind} {}", group.key))
        }
        Action::Nodes(NodeAction::Taint { node, leaving: Some(why) }) => {
            (Deed::Drain, &node.uid, format!("empty node {}: {}", node.key, why.name()))
        }
        Action::Nodes(NodeAction::Call { group, call }) => match call {
            ProviderCall::Grow(order) => (
                Deed::Buy,
                group,
                format!("grow node group {group} by {} to {}", order.count, order.size),
            ),
            ProviderCall::Remove(machines) => {
                let text = format!("remove from node group {group}: {}", machines.join(", "));
                (Deed::Release, machines.first()?, text)
            }
            ProviderCall::Cancel { .. } => return None,
        },
        _ => return None,
    })
}

/// A dry run changes nothing, so it comes to the same decisions again and again.
#[derive(Debug, Default)]
pub(crate) struct Reported {
    last: HashMap<(Deed, String), (String, Instant)>,
    swept: Option<Instant>,
}

impl Reported {
    pub fn is_news(&mut self, deed: Deed, subject: &str, text: &str, now: Instant) -> bool {
        if now - *self.swept.get_or_insert(now) > MEMORY / 10 {
            self.last.retain(|_, (_, made)| now - *made < MEMORY);
            self.swept = Some(now);
        }
        // The node, and the figures of a wait or a size, change all the time.
        let gist = match deed {
            Deed::Bind | Deed::Evict | Deed::Resize => "",
            Deed::Wait => text.split(": ").nth(1).unwrap_or_default(),
            _ => text,
        };
        let last = self.last.insert((deed, subject.into()), (gist.into(), now));
        last.is_none_or(|(last, _)| last != gist)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decision_is_news_once_until_it_changes_or_is_forgotten() {
        let (mut reported, start) = (Reported::default(), Instant::now());
        assert!(reported.is_news(Deed::Bind, "a", "bind a to n0", start));
        assert!(!reported.is_news(Deed::Bind, "a", "bind a to n1", start));
        assert!(reported.is_news(Deed::Scale, "a", "scale a to 2", start));
        assert!(reported.is_news(Deed::Scale, "a", "scale a to 3", start));
        assert!(!reported.is_news(Deed::Scale, "a", "scale a to 3", start + MEMORY * 3 / 4));
        assert!(!reported.is_news(Deed::Scale, "a", "scale a to 3", start + MEMORY * 3 / 2));
        assert_eq!(reported.last.len(), 1);
    }
}
