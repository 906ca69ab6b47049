//! Chooses the value that each `matchAttribute` agrees on. Branching on values rather than on
//! devices keeps the search small, and makes lists no different from scalars.

use rustc_hash::FxHashMap;

use super::Choice;
use super::search::{Pick, Search, Spent, Want};

struct Grouping {
    rule: usize,
    /// Best first.
    values: Vec<u32>,
    /// An earlier grouping that could swap values with this one. Only one order is tried.
    twin: Option<usize>,
}

impl Search<'_> {
    pub fn choose_groups(&mut self, wants: &[Want]) -> Result<Option<Vec<Pick>>, Spent> {
        let mut groupings: Vec<Grouping> = Vec::new();
        for rule in (0..self.view.rules.len()).filter(|rule| !self.view.rules[*rule].1.distinct) {
            if covered(wants, rule).next().is_some() {
                self.spend(covered(wants, rule).map(|(want, _)| want.candidates.len()).sum())?;
                groupings.push(Grouping { rule, values: self.values(wants, rule), twin: None });
            }
        }
        groupings.sort_by_key(|grouping| grouping.values.len());
        for index in 0..groupings.len() {
            let rule = groupings[index].rule;
            groupings[index].twin =
                groupings[..index].iter().rposition(|other| are_twins(wants, other.rule, rule));
        }
        self.branch(wants, &groupings, &mut Vec::new())
    }

    fn branch(
        &mut self,
        wants: &[Want],
        groupings: &[Grouping],
        chosen: &mut Vec<usize>,
    ) -> Result<Option<Vec<Pick>>, Spent> {
        let Some(grouping) = groupings.get(chosen.len()) else { return self.assign(wants) };
        if groupings.len() > 1 && !self.is_plausible(wants, |_| true)? {
            return Ok(None);
        }
        let first = grouping.twin.map_or(0, |twin| chosen[twin]);
        for (position, value) in grouping.values.iter().enumerate().skip(first) {
            self.spend(wants.iter().map(|want| want.candidates.len()).sum())?;
            let narrowed: Vec<Want> =
                wants.iter().map(|want| narrow(want, grouping.rule, *value)).collect();
            chosen.push(position);
            if let Some(picks) = self.branch(&narrowed, groupings, chosen)? {
                return Ok(Some(picks));
            }
            chosen.pop();
        }
        Ok(None)
    }

    /// The values with enough devices for each want, smallest group first.
    fn values(&self, wants: &[Want], rule: usize) -> Vec<u32> {
        #[derive(Default)]
        struct Group {
            first_device: usize,
            room: u64,
            wants_served: usize,
            /// For the want being counted.
            devices: usize,
        }
        let mut groups: FxHashMap<u32, Group> = FxHashMap::default();
        for (want, position) in covered(wants, rule) {
            for candidate in &want.candidates {
                let device = candidate.device;
                let room =
                    self.tally(device).room(self.view.pool(device), self.view.devices[device].1);
                for value in &candidate.values[position] {
                    let new = Group { first_device: device, ..Group::default() };
                    let group = groups.entry(*value).or_insert(new);
                    group.devices += 1;
                    group.room += u64::from(room);
                }
            }
            for group in groups.values_mut() {
                group.wants_served += usize::from(std::mem::take(&mut group.devices) >= want.count);
            }
        }
        let needed = covered(wants, rule).count();
        let mut groups: Vec<_> =
            groups.into_iter().filter(|g| g.1.wants_served == needed).collect();
        groups.sort_by_key(|(value, group)| {
            let room = if self.choice == Choice::Packing { group.room } else { 0 };
            (self.view.pool(group.first_device).slow, room, group.first_device, *value)
        });
        groups.into_iter().map(|(value, _)| value).collect()
    }
}

/// The wants under a rule, each with the rule's position among its own.
fn covered(wants: &[Want], rule: usize) -> impl Iterator<Item = (&Want, usize)> {
    wants.iter().filter_map(move |want| Some((want, want.position_of(rule)?)))
}

fn narrow(want: &Want, rule: usize, value: u32) -> Want {
    let Some(position) = want.position_of(rule) else { return want.clone() };
    let candidates = want.candidates.iter().filter(|each| each.values[position].contains(&value));
    Want { rules: want.rules.clone(), candidates: candidates.cloned().collect(), ..*want }
}

fn are_twins(wants: &[Want], a: usize, b: usize) -> bool {
    let outline = |rule| covered(wants, rule).map(|(want, _)| (want.count, &want.candidates));
    let mut both = covered(wants, a).chain(covered(wants, b));
    wants.iter().all(|want| !want.admin)
        && both.all(|(want, _)| want.rules.len() == 1)
        && outline(a).eq(outline(b))
}
