//! Proves by counting and matching that what is still needed cannot be had. For whole devices
//! without counters or constraints the matching is exact, so the search never backtracks far.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::search::{Candidate, Search, Spent, Want};
use crate::object::Milli;

/// A want that is not met yet, with the candidates that it could still pick.
struct Open<'a> {
    want: &'a Want,
    need: usize,
    candidates: Vec<&'a Candidate>,
}

impl Search<'_> {
    /// False only if the needs cannot be met from the devices that `allowed` accepts.
    pub fn is_plausible(
        &mut self,
        wants: &[Want],
        allowed: impl Fn(usize) -> bool,
    ) -> Result<bool, Spent> {
        let mut open = Vec::new();
        for (index, want) in wants.iter().enumerate() {
            let need = self.needs[index];
            if need > 0 {
                self.spend(want.candidates.len())?;
                let usable = |c: &&Candidate| allowed(c.device) && self.can_pick(wants, index, c);
                let candidates: Vec<_> = want.candidates.iter().filter(usable).collect();
                if candidates.len() < need {
                    return Ok(false);
                }
                open.push(Open { want, need, candidates });
            }
        }
        let occupying: Vec<&Open> = open.iter().filter(|open| !open.want.admin).collect();
        Ok(self.devices_suffice(&occupying)
            && self.admin_devices_suffice(&open)
            && self.values_suffice(&open)
            && self.amounts_suffice(&occupying))
    }

    fn devices_suffice(&self, open: &[&Open]) -> bool {
        let mut matching = Matching::default();
        let mut shares: FxHashMap<usize, Vec<&[Milli]>> = FxHashMap::default();
        for open in open {
            matching.add(open.need, open.candidates.iter().map(|candidate| candidate.device));
            for candidate in &open.candidates {
                if let Some(amounts) = &candidate.take {
                    shares.entry(candidate.device).or_default().push(amounts);
                }
            }
        }
        for (device, shares) in shares {
            matching.bins[device].capacity = self.most_shares(device, &shares);
        }
        matching.succeeds()
    }

    /// How many of these shares a device could hold, smallest first in each capacity.
    fn most_shares(&self, device: usize, shares: &[&[Milli]]) -> usize {
        let (pool, unit) = (self.view.pool(device), self.view.devices[device].1);
        let capacities = self.tally(device).capacities_left(pool, unit).enumerate();
        let limits = capacities.map(|(index, mut left)| {
            let mut amounts: Vec<Milli> = shares.iter().map(|share| share[index]).collect();
            amounts.sort_unstable();
            let fitting = amounts.into_iter().take_while(|amount| {
                left -= amount;
                left >= 0
            });
            fitting.count()
        });
        limits.min().unwrap_or(shares.len())
    }

    /// A claim lists a whole device once, even with admin access.
    fn admin_devices_suffice(&self, open: &[Open]) -> bool {
        let claims = open.chunk_by(|a, b| a.want.claim == b.want.claim);
        claims.filter(|claim| claim.iter().any(|open| open.want.admin)).all(|claim| {
            let mut matching = Matching::default();
            for open in claim {
                matching.add(open.need, open.candidates.iter().map(|candidate| candidate.device));
                for shared in open.candidates.iter().filter(|candidate| candidate.take.is_some()) {
                    matching.bins[shared.device].capacity = usize::MAX;
                }
            }
            matching.succeeds()
        })
    }

    /// Devices with disjoint values have different smallest values.
    fn values_suffice(&self, open: &[Open]) -> bool {
        let rules = (0..self.view.rules.len()).filter(|rule| self.view.rules[*rule].1.distinct);
        rules.into_iter().all(|rule| {
            let mut matching = Matching::default();
            for open in open {
                if let Some(position) = open.want.position_of(rule) {
                    let smallest = open.candidates.iter().map(|each| each.values[position][0]);
                    matching.add(open.need, smallest.map(|value| value as usize));
                }
            }
            matching.succeeds()
        })
    }

    /// Adds up counters and shared capacities of the same name across devices, and compares what
    /// is left with the least that the wants take.
    fn amounts_suffice(&self, open: &[&Open]) -> bool {
        let mut left: FxHashMap<Measure, FxHashMap<(usize, usize), Milli>> = FxHashMap::default();
        let mut needed: FxHashMap<Measure, Milli> = FxHashMap::default();
        for open in open {
            // The least that any candidate takes, and how many take some.
            let mut least: FxHashMap<Measure, (Milli, usize)> = FxHashMap::default();
            for candidate in &open.candidates {
                let mut takes = SmallVec::<(Measure, Milli), 16>::new();
                self.measure(candidate, |measure, source, amount, remaining| {
                    left.entry(measure).or_default().insert(source, remaining.max(0));
                    match takes.iter_mut().find(|(known, _)| *known == measure) {
                        Some((_, sum)) => *sum += amount,
                        None => takes.push((measure, amount)),
                    }
                });
                for (measure, amount) in takes {
                    let (least, takers) = least.entry(measure).or_insert((amount, 0));
                    (*least, *takers) = (amount.min(*least), *takers + 1);
                }
            }
            for (measure, (amount, takers)) in least {
                let unavoidable = open.need.saturating_sub(open.candidates.len() - takers);
                *needed.entry(measure).or_default() += amount * unavoidable as Milli;
            }
        }
        needed.into_iter().all(|(measure, needed)| needed <= left[&measure].values().sum())
    }

    /// Reports each amount that a candidate takes: its measure, its source, and what is left there.
    fn measure<'b>(
        &'b self,
        candidate: &Candidate,
        mut report: impl FnMut(Measure<'b>, (usize, usize), Milli, Milli),
    ) {
        let device = candidate.device;
        let (pool, tally) = (self.view.pool(device), self.tally(device));
        let (position, unit) = self.view.devices[device];
        if let Some(amounts) = &candidate.take {
            // Shares of one device draw its counters once between them, so those are left out.
            let capacities = self.view.device(device).description.capacities.iter();
            let amounts = amounts.iter().zip(tally.capacities_left(pool, unit));
            for (index, (capacity, (amount, left))) in capacities.zip(amounts).enumerate() {
                report(Measure::Capacity(&capacity.name), (device, index), *amount, left);
            }
            return;
        }
        for (counter, amount) in &pool.units[unit].counters {
            // Numbered counters, such as MIG's memory slices, are places in one resource.
            let name = pool.counters[*counter].name.trim_end_matches(|c: char| c.is_ascii_digit());
            let left = tally.counter_left(pool, *counter);
            report(Measure::Counter(name), (position, *counter), *amount, left);
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Measure<'a> {
    Counter(&'a str),
    Capacity(&'a str),
}

/// Gives each row as many different bins as it needs, by augmenting paths.
#[derive(Default)]
struct Matching {
    rows: Vec<(usize, Vec<usize>)>,
    bins: Vec<Bin>,
}

#[derive(Clone)]
struct Bin {
    capacity: usize,
    rows: SmallVec<usize, 2>,
    /// The last round that went through it.
    seen: usize,
}

impl Matching {
    fn add(&mut self, need: usize, bins: impl Iterator<Item = usize>) {
        let bins: Vec<usize> = bins.collect();
        let size = bins.iter().map(|bin| bin + 1).fold(self.bins.len(), usize::max);
        self.bins.resize(size, Bin { capacity: 1, rows: SmallVec::new(), seen: 0 });
        self.rows.push((need, bins));
    }

    fn succeeds(self) -> bool {
        let Self { rows, mut bins } = self;
        let slots =
            rows.iter().enumerate().flat_map(|(row, (need, _))| (0..*need).map(move |_| row));
        slots.zip(1..).all(|(row, round)| augment(&rows, &mut bins, row, round))
    }
}

fn augment(rows: &[(usize, Vec<usize>)], bins: &mut [Bin], row: usize, round: usize) -> bool {
    let has_room = |bin: &Bin| bin.rows.len() < bin.capacity && !bin.rows.contains(&row);
    if let Some(&bin) = rows[row].1.iter().find(|bin| has_room(&bins[**bin])) {
        bins[bin].rows.push(row);
        return true;
    }
    for &bin in &rows[row].1 {
        if bins[bin].seen == round || bins[bin].rows.contains(&row) {
            continue;
        }
        bins[bin].seen = round;
        for place in 0..bins[bin].rows.len() {
            if augment(rows, bins, bins[bin].rows[place], round) {
                bins[bin].rows[place] = row;
                return true;
            }
        }
    }
    false
}
