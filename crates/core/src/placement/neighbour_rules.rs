//! Pod affinity, anti-affinity and topology spread, judged against running tallies.

use super::node_rules::MOST_PREFERENCE;
use crate::Constraint;
use crate::intern::Interned;
use crate::model::{Member, Neighbours, NodeId, Population, Stance, TallyId, Term, Trial};

/// What one pod too many costs under `ScheduleAnyway`, on the scale of term weights.
const SKEW_WEIGHT: u32 = 50;

pub struct Affinity {
    pub tallies: Vec<TallyId>,
    pub matches_itself: bool,
}

pub struct Exclusion {
    pub tally: TallyId,
    pub matches_itself: bool,
    by_others: bool,
}

pub struct Skew {
    pub tally: TallyId,
    pub matches_itself: bool,
    pub max_skew: u32,
    min_domains: u32,
}

impl Skew {
    /// Spread is measured from zero until there are enough domains.
    pub fn lacks_domains(&self, neighbours: &Neighbours) -> bool {
        neighbours[self.tally].domains.count() < self.min_domains as usize
    }

    /// By how much placing the pod would pass the allowed skew. `None` outside every domain.
    fn excess(&self, neighbours: &Neighbours, node: NodeId) -> Option<u32> {
        let tally = &neighbours[self.tally];
        let fewest = if self.lacks_domains(neighbours) { 0 } else { tally.fewest };
        let skew = tally.at(node)? + u32::from(self.matches_itself) - fewest;
        Some(skew.saturating_sub(self.max_skew))
    }
}

/// One member's rules, and other pods' rules about it. Valid for one trial.
#[derive(Default)]
pub struct NeighbourChecks {
    pub affinity: Option<Affinity>,
    pub exclusions: Vec<Exclusion>,
    pub skews: Vec<Skew>,
    soft_skews: Vec<Skew>,
    avoided: Vec<(TallyId, u8)>,
    preferred: Vec<(TallyId, u8)>,
}

impl NeighbourChecks {
    pub fn new(member: &Member, terms_about_it: &[Interned<Term>], trial: &mut Trial) -> Self {
        let mut checks = Self::default();
        if let Some(company) = &member.company {
            if let Some((selection, topologies)) = &company.affinity {
                let pods = Population::Selected(selection.clone());
                checks.affinity = Some(Affinity {
                    tallies: topologies.iter().map(|key| trial.tally(pods.clone(), key)).collect(),
                    matches_itself: trial.neighbours.matches(selection, &member.identity),
                });
            }
            for term in &company.terms {
                let tally =
                    trial.tally(Population::Selected(term.selection.clone()), &term.topology);
                let matches_itself = trial.neighbours.matches(&term.selection, &member.identity);
                checks.add(term.stance, Exclusion { tally, matches_itself, by_others: false });
            }
            for rule in &company.spread {
                let skew = Skew {
                    tally: trial
                        .tally(Population::Selected(rule.selection.clone()), &rule.topology),
                    matches_itself: trial.neighbours.matches(&rule.selection, &member.identity),
                    max_skew: rule.max_skew,
                    min_domains: rule.min_domains,
                };
                if rule.required { &mut checks.skews } else { &mut checks.soft_skews }.push(skew);
            }
        }
        for term in terms_about_it {
            let tally = trial.tally(Population::Carrying(term.clone()), &term.topology);
            checks.add(term.stance, Exclusion { tally, matches_itself: false, by_others: true });
        }
        checks
    }

    fn add(&mut self, stance: Stance, rule: Exclusion) {
        match stance {
            Stance::Forbid => self.exclusions.push(rule),
            Stance::Avoid(weight) => self.avoided.push((rule.tally, weight)),
            Stance::Prefer(weight) => self.preferred.push((rule.tally, weight)),
        }
    }

    /// Whether placing one pod can make room for another, so that the order of placing matters.
    pub fn depends_on_order(&self) -> bool {
        self.affinity.is_some() || !self.skews.is_empty()
    }

    pub fn can_reject(&self) -> bool {
        self.depends_on_order() || !self.exclusions.is_empty()
    }

    /// The first broken rule: how to name it, and the tally that has its topology key.
    fn violation(&self, all: &Neighbours, node: NodeId) -> Option<(Naming, TallyId)> {
        let skewed = || self.skews.iter().find(|skew| skew.excess(all, node) != Some(0));
        if let Some(rule) = self.excluding(all, node) {
            let name = match rule.by_others {
                true => Constraint::OthersAntiAffinity,
                false => Constraint::PodAntiAffinity,
            };
            Some((name, rule.tally))
        } else if let Some(tally) = self.unmet_affinity(all, node) {
            Some((Constraint::PodAffinity, tally))
        } else {
            skewed().map(|skew| (Constraint::Spread as Naming, skew.tally))
        }
    }

    pub fn allows(&self, all: &Neighbours, node: NodeId) -> bool {
        self.violation(all, node).is_none()
    }

    pub fn rejection(&self, all: &Neighbours, node: NodeId) -> Option<Constraint> {
        self.violation(all, node).map(|(name, tally)| name(all[tally].domains.key.clone()))
    }

    pub fn excluding(&self, all: &Neighbours, node: NodeId) -> Option<&Exclusion> {
        self.exclusions.iter().find(|rule| all[rule.tally].at(node).is_some_and(|pods| pods > 0))
    }

    pub fn unmet_affinity(&self, all: &Neighbours, node: NodeId) -> Option<TallyId> {
        let affinity = self.affinity.as_ref()?;
        let fewest = u32::from(!self.is_first_of_its_kind(all));
        let mut tallies = affinity.tallies.iter().copied();
        tallies.find(|tally| all[*tally].at(node).is_none_or(|pods| pods < fewest))
    }

    /// The first pod of a group with affinity for itself may go to any domain.
    pub fn is_first_of_its_kind(&self, all: &Neighbours) -> bool {
        self.affinity.as_ref().is_some_and(|affinity| {
            affinity.matches_itself && affinity.tallies.iter().all(|tally| all[*tally].total == 0)
        })
    }

    /// The weight of the preferences that the node does not meet.
    pub fn penalty(&self, all: &Neighbours, node: NodeId) -> u32 {
        let avoided = self.avoided.iter().map(|(tally, weight)| {
            all[*tally].at(node).unwrap_or(0).saturating_mul(u32::from(*weight))
        });
        let missed = self.preferred.iter().filter_map(|(tally, weight)| {
            let tally = &all[*tally];
            (tally.total > 0 && tally.at(node).unwrap_or(0) == 0).then_some(u32::from(*weight))
        });
        let skewed = self.soft_skews.iter().map(|skew| {
            let outside = all[skew.tally].total + u32::from(all[skew.tally].domains.count() > 0);
            skew.excess(all, node).unwrap_or(outside).saturating_mul(SKEW_WEIGHT)
        });
        avoided.chain(missed).chain(skewed).fold(0, u32::saturating_add).min(MOST_PREFERENCE)
    }
}

type Naming = fn(crate::object::Name) -> Constraint;
