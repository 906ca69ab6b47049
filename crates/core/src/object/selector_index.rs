//! Finds the few selectors that could match some labels, by one label that each of them requires.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::{Labels, Name, Operator, Requirement};

/// Items are filed under a scope, such as a namespace. Those under the empty one are in every scope.
pub struct SelectorIndex<T>(FxHashMap<Name, Scope<T>>);

struct Scope<T> {
    by_label: FxHashMap<(Name, Name), BTreeSet<T>>,
    unanchored: BTreeSet<T>,
}

impl<T> Default for SelectorIndex<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Clone + Ord> SelectorIndex<T> {
    pub fn insert<'a>(
        &mut self,
        item: &T,
        scope: &Name,
        rules: impl IntoIterator<Item = &'a Requirement>,
    ) {
        let empty = || Scope { by_label: FxHashMap::default(), unanchored: BTreeSet::new() };
        let Scope { by_label, unanchored } = self.0.entry(scope.clone()).or_insert_with(empty);
        // Many selectors share a label such as `component: server`, which tells none of them apart.
        let crowd = |labels: &Vec<_>| -> usize {
            labels.iter().filter_map(|label| by_label.get(label)).map(BTreeSet::len).sum()
        };
        match rules.into_iter().filter_map(anchors).min_by_key(crowd) {
            Some(labels) => labels.into_iter().for_each(|label| {
                by_label.entry(label).or_default().insert(item.clone());
            }),
            None => drop(unanchored.insert(item.clone())),
        }
    }

    pub fn remove<'a>(
        &mut self,
        item: &T,
        scope: &Name,
        rules: impl IntoIterator<Item = &'a Requirement>,
    ) {
        let Some(Scope { by_label, unanchored }) = self.0.get_mut(scope) else { return };
        unanchored.remove(item);
        for label in rules.into_iter().filter_map(anchors).flatten() {
            if by_label.get_mut(&label).is_some_and(|items| items.remove(item) && items.is_empty())
            {
                by_label.remove(&label);
            }
        }
        if by_label.is_empty() && unanchored.is_empty() {
            self.0.remove(scope);
        }
    }

    /// Each once. The caller has yet to match them.
    pub fn candidates<'a>(&'a self, scope: &str, labels: &Labels) -> impl Iterator<Item = &'a T> {
        let scopes = [self.0.get(""), self.0.get(scope).filter(|_| !scope.is_empty())];
        scopes.into_iter().flatten().flat_map(|scope| {
            let anchored = labels.iter().filter_map(|label| scope.by_label.get(label));
            anchored.flatten().chain(&scope.unanchored)
        })
    }
}

/// The labels of which whatever meets the rule has one.
fn anchors(rule: &Requirement) -> Option<Vec<(Name, Name)>> {
    let Operator::In(values) = &rule.operator else { return None };
    Some(values.iter().map(|value| (rule.key.clone(), value.clone())).collect())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::object::Selector;

    fn word() -> impl Strategy<Value = Name> + Clone {
        proptest::sample::select(&["", "a", "b"][..]).prop_map(Name::from)
    }

    fn selector() -> impl Strategy<Value = Selector> {
        let operator = prop_oneof![
            vec(word(), 0..3).prop_map(Operator::In),
            vec(word(), 0..3).prop_map(Operator::NotIn),
        ];
        let rule = (word(), operator).prop_map(|(key, operator)| Requirement { key, operator });
        vec(rule, 0..3).prop_map(Selector)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn finds_each_matching_selector_once_and_keeps_nothing_of_removed_ones(
            filed in vec((word(), selector()), 0..12),
            scope in word(),
            labels in proptest::collection::btree_map(word(), word(), 0..3),
        ) {
            let (mut index, labels) = (SelectorIndex::default(), Labels::from_iter(labels));
            for (item, (scope, selector)) in filed.iter().enumerate() {
                index.insert(&item, scope, &selector.0);
            }
            let matches = |item: &usize| filed[*item].1.matches(&labels);
            let mut found = Vec::from_iter(index.candidates(&scope, &labels).copied().filter(matches));
            found.sort();
            let in_scope = |item: &usize| filed[*item].0.is_empty() || filed[*item].0 == scope;
            prop_assert_eq!(found, Vec::from_iter((0..filed.len()).filter(in_scope).filter(matches)));
            for (item, (scope, selector)) in filed.iter().enumerate() {
                index.remove(&item, scope, &selector.0);
            }
            prop_assert!(index.0.is_empty());
        }
    }
}
