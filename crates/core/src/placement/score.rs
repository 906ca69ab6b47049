//! Which of the nodes that fit is best.

use smallvec::SmallVec;

use crate::devices::{Estimate, WHOLE, Worth};
use crate::model::{Cluster, Mix, NodeId, ResourceClass};

/// CPU in thousandths, memory in bytes, and accelerators of every kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Compute {
    pub cpu: i64,
    pub memory: i64,
    pub gpus: i64,
}

impl Compute {
    pub(crate) fn sum(amounts: impl Iterator<Item = (ResourceClass, i64)>) -> Self {
        let mut sum = Self::default();
        for (class, amount) in amounts {
            match class {
                ResourceClass::Cpu => sum.cpu = amount,
                ResourceClass::Memory => sum.memory = amount,
                ResourceClass::Gpu => sum.gpus = sum.gpus.saturating_add(amount),
                ResourceClass::Other => {}
            }
        }
        sum
    }

    fn less(&self, request: &Self) -> Self {
        Self {
            cpu: self.cpu - request.cpu,
            memory: self.memory - request.memory,
            gpus: self.gpus - request.gpus,
        }
    }
}

/// Ranks nodes that a pod's own preferences rank equally.
pub trait Scorer: Send {
    /// Lower is better, and ties go to the first node by name. Results are cached per node, so
    /// they must depend on the arguments alone.
    fn cost(&self, allocatable: &Compute, free: &Compute, request: &Compute) -> u32;

    /// The same, for a scorer that also looks at shares of GPUs and at what has been learned.
    fn rate(&self, site: &Site) -> u32 {
        self.cost(&site.allocatable, &site.free, &site.request)
    }
}

/// A node and a pod that fits on it. GPUs behind claims count in `Compute` too, rounded up.
pub struct Site<'a> {
    allocatable: Compute,
    free: Compute,
    request: Compute,
    /// In thousandths: of all free GPUs, and of all that the pod takes.
    free_milli: f32,
    request_milli: f32,
    /// The room on each GPU, and what each of the pod's claimed GPUs or shares takes.
    rooms: &'a [u16],
    shares: &'a [u16],
    /// What its partitions, if it asks for any, leave of their GPUs.
    remainder: Option<u32>,
    scarcity: f32,
    mix: &'a Mix,
    worth: &'a Worth,
}

impl<'a> Site<'a> {
    pub(super) fn new(
        cluster: &'a Cluster,
        id: NodeId,
        mut request: Compute,
        claimed: &'a Estimate,
    ) -> Self {
        let shares = &claimed.gpus;
        let node = &cluster.nodes[id];
        let (mut allocatable, mut free) = (node.allocatable, node.free);
        let sum = |sizes: &[u16]| sizes.iter().map(|size| f32::from(*size)).sum::<f32>();
        let mut free_milli = free.gpus as f32 * WHOLE as f32;
        let mut request_milli = request.gpus as f32 * WHOLE as f32;
        if !node.gpu_room.is_empty() && (allocatable.gpus == 0 || !shares.is_empty()) {
            free_milli = sum(&node.gpu_room);
            request_milli = (request_milli + sum(shares)).min(free_milli);
            let whole = |milli: f32| (milli / WHOLE as f32).ceil() as i64;
            allocatable.gpus = node.gpu_room.len() as i64;
            (free.gpus, request.gpus) = (whole(free_milli), whole(request_milli));
        }
        let (mix, worth, rooms) = (&cluster.mix, &cluster.devices.inventory.worth, &node.gpu_room);
        let scarcity = mix.scarcity(id);
        Self {
            allocatable,
            free,
            request,
            free_milli,
            request_milli,
            rooms,
            shares,
            remainder: claimed.remainder,
            scarcity,
            mix,
            worth,
        }
    }

    /// The worth that the pod's shares take from the GPUs where they cost least.
    fn worth_lost(&self) -> f32 {
        let mut rooms: SmallVec<u16, 8> = self.rooms.into();
        let losses = self.shares.iter().map(|share| {
            let loss = |room: u16| self.worth.loss(room.into(), (*share).into());
            let open = rooms.iter_mut().filter(|room| **room >= *share);
            let best = open.min_by(|a, b| loss(**a).total_cmp(&loss(**b)));
            // A device that other nodes reach too is not among the rooms.
            loss(best.map_or(*share, |room| std::mem::replace(room, *room - share)))
        });
        losses.sum()
    }
}

/// Fills used GPU nodes first, and keeps their CPU and memory for the GPUs that are still free.
pub struct Packing;

impl Scorer for Packing {
    /// Each term is in thousandths of a GPU, and weighed against filling the fullest node.
    fn rate(&self, site: &Site) -> u32 {
        const WORTH_WEIGHT: f32 = 1000.0;
        const REMAINDER_WEIGHT: f32 = 20.0;
        // One profile is a smaller part of a larger model, so by its worth it would go to the very
        // GPUs that large profiles need. It takes the tightest fit, among GPUs that are not scarce.
        let gaps = match site.remainder {
            Some(remainder) => REMAINDER_WEIGHT * remainder as f32,
            None => WORTH_WEIGHT * site.worth_lost(),
        };
        if site.allocatable.gpus == 0 || site.mix.appetites.is_empty() {
            return self
                .cost(&site.allocatable, &site.free, &site.request)
                .saturating_add(gaps as u32);
        }
        // Whole GPUs gain most from nodes kept empty for large pods. Once a tenth of all use is
        // by shares, far more is lost to GPUs without CPU or memory.
        let care = 2.0 + 98.0 * (10.0 * site.mix.shared).min(1.0);
        let left = site.free_milli - site.request_milli;
        let stranded = site.mix.appetites.stranded(&site.free.less(&site.request), left)
            - site.mix.appetites.stranded(&site.free, site.free_milli);
        // Taking stranded GPUs is a gain, of at most the request. Rounded up, that is the same on
        // every model.
        let stranding = match site.request.gpus {
            0 => 1000.0 * stranded,
            gpus => care * (stranded + gpus as f32 * WHOLE as f32),
        };
        let crowding = 2.0 * care * site.scarcity * site.request_milli;
        // Above the cost of any node without GPUs.
        (1001.5 + left + stranding + crowding + gaps) as u32
    }

    fn cost(&self, allocatable: &Compute, free: &Compute, request: &Compute) -> u32 {
        const THOUSANDTHS: f64 = 1000.0;
        let after = free.less(request);
        let left = |free: &Compute| {
            let share = |free: i64, all: i64| if all > 0 { free as f64 / all as f64 } else { 1.0 };
            (share(free.cpu, allocatable.cpu), share(free.memory, allocatable.memory))
        };
        if allocatable.gpus == 0 {
            let (cpu, memory) = left(&after);
            return ((cpu + memory) / 2.0 * THOUSANDTHS) as u32;
        }
        // Free GPUs that no longer have their even share of the node's CPU and memory.
        let stranded = |free: &Compute| {
            let (cpu, memory) = left(free);
            (free.gpus as f64 - cpu.min(memory) * allocatable.gpus as f64).max(0.0)
        };
        let newly_stranded = (stranded(&after) - stranded(free)).max(0.0);
        let stranding_weight = if request.gpus > 0 { 2.0 } else { 1000.0 };
        let gpus_wasted = 1.0 + after.gpus as f64 + stranding_weight * newly_stranded;
        (gpus_wasted * THOUSANDTHS + 1.0).round() as u32
    }
}
