//! Which gangs could never start, whatever ended and whatever were bought.

use super::market::Want;
use crate::engine::{Engine, GangId, Unit};
use crate::model::Trial;
use crate::object::Key;
use crate::placement::{Fit, Latitude};
use crate::{QueueWait, Wait};

impl Engine {
    /// For an engine that writes nothing.
    pub fn hopeless_gangs(&mut self) -> Vec<(Key, Wait)> {
        self.survey();
        let pods = self.tenancies.iter().map(|tenancy| tenancy.pod);
        let pods = pods.filter(|pod| !self.pods[*pod].standing.part_of_node).collect();
        self.without_pods(pods, |engine| {
            let gangs = engine.gangs.ids().collect::<Vec<_>>().into_iter();
            gangs
                .filter_map(|id| Some((engine.gangs[id].key.clone(), engine.lasting_obstacle(id)?)))
                .collect()
        })
    }

    fn lasting_obstacle(&mut self, id: GangId) -> Option<Wait> {
        let gang = &self.gangs[id];
        if gang.independent || gang.members.iter().any(|pod| self.pods[*pod].is_running()) {
            return None;
        }
        let Some(bid) = self.review(Unit::Gang(id)) else {
            let mut members = self.gangs[id].members.iter().map(|pod| &self.pods[*pod]);
            // Gated members are let go by their controller.
            let is_gated = members.clone().any(|pod| pod.gated);
            let wait = members.find_map(|pod| pod.wait.as_deref().filter(|_| pod.is_waiting()))?;
            let lasts = matches!(wait, Wait::Problem(_) | Wait::TooFewMembers { .. });
            return (lasts && !is_gated).then(|| wait.clone());
        };
        if !self.queues.tree.could_ever_admit(bid.ticket.queue, &bid.charge) {
            let excess = bid.excesses(&self.queues.tree, &bid.charge).pop()?;
            return Some(Wait::Queue(QueueWait::Over(excess)));
        }
        let can_be_had = self.quote(&Want::new(&bid.request)).is_some();
        self.hide_future();
        let mut trial = Trial::new(&mut self.cluster);
        let is_proven = !can_be_had
            && matches!(
                self.placer.fit(&mut trial, &bid.request, Latitude::default()),
                Fit::NoRoom(_)
            );
        is_proven.then(|| Wait::NoRoom(self.placer.shortfall(&mut trial, &bid.request)))
    }
}
