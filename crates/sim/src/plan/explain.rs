//! What a plan means for one pod, gang or workload, and what would help if it still waits.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::Serialize;
use windlass_core::object::{GangName, Key, Name, Object, Pod};
use windlass_core::{Preparation, Time, Wait};

use super::subjects::{GANG, NotFound, POD, Query, Subjects};
use super::{Driver, Eviction, HORIZON, Pending, Placement, Purchase};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub kind: String,
    pub name: String,
    /// The gang that it is placed with. The lists below cover all of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gang: Option<String>,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    pub running: Vec<Placement>,
    pub placements: Vec<Placement>,
    pub waiting: Vec<String>,
    /// On its behalf, or of its own pods.
    pub evictions: Vec<Eviction>,
    pub remedies: Vec<Remedy>,
    /// If it waits for new nodes: all that the plan orders, for others too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub purchases: Vec<Purchase>,
}

/// Of several pods, the first of these that any is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum State {
    Waiting,
    WouldBePlaced,
    WouldBeEvicted,
    OtherScheduler,
    Running,
    Terminating,
    Finished,
    NoPods,
}

/// One change, tried on the model by itself.
#[derive(Debug, Serialize)]
pub struct Remedy {
    pub fits: bool,
    pub message: String,
}

/// A pod as it was before the plan.
struct Before {
    state: State,
    node: Option<Name>,
    workload: Option<Name>,
    gang: Option<(Key, GangName)>,
}

impl Before {
    fn of(pod: &Pod) -> Self {
        let state = match pod.node {
            _ if pod.phase.is_terminal() => State::Finished,
            _ if pod.terminating => State::Terminating,
            Some(_) => State::Running,
            None if pod.ours => State::Waiting,
            None => State::OtherScheduler,
        };
        let workload = pod.owner.as_ref().map(|owner| owner.workload.clone());
        Self { state, node: pod.node.clone(), workload, gang: None }
    }
}

/// Plans first, so that the work ahead of it in line has taken its room.
pub fn explain(objects: Vec<Object>, now: Time, query: Query) -> Result<Explanation, NotFound> {
    let (mut pods, mut subjects) = (BTreeMap::new(), Subjects::default());
    for object in &objects {
        match object {
            Object::Pod(pod) => _ = pods.insert(pod.key.clone(), Before::of(pod)),
            Object::Group(group) => subjects.add(&group.kind.to_string(), group.key.clone(), None),
            _ => {}
        }
    }
    let mut driver = Driver::new(objects, now);
    pods.iter_mut().for_each(|(key, pod)| pod.gang = driver.engine.gang_of(key));
    driver.run_until(now + HORIZON);
    let evicted: HashSet<&Key> = driver.evicted.iter().map(|(pod, _)| pod).collect();
    for (key, pod) in &mut pods {
        // The plan may have found that a gang's declaration does not exist.
        pod.gang = pod.gang.take().filter(|_| evicted.contains(key)).or(driver.engine.gang_of(key));
        name_pod(&mut subjects, key, pod);
    }
    let (subject, named) = subjects.find(query, "pod, gang or workload")?;
    let state_of = |key: &Key| match pods[key].state {
        State::Waiting if driver.placed.contains_key(key) => State::WouldBePlaced,
        _ if evicted.contains(key) => State::WouldBeEvicted,
        state => state,
    };
    let foremost = named.iter().min_by_key(|key| state_of(key));
    let gangs: BTreeSet<_> = named.iter().filter_map(|key| pods[key].gang.as_ref()).collect();
    let concerned = || {
        let is_mate = |pod: &Before| pod.gang.as_ref().is_some_and(|gang| gangs.contains(gang));
        pods.iter().filter(move |(key, pod)| named.contains(key) || is_mate(pod))
    };
    let on = |pod: &Key, node: &Name| Placement { pod: pod.to_string(), node: node.to_string() };
    let running = concerned().filter(|(_, pod)| pod.state == State::Running);
    let waiting = concerned().filter(|(key, _)| state_of(key) == State::Waiting);
    let own: HashSet<&Key> = concerned().map(|(key, _)| key).collect();
    let evictions = driver.evicted.iter().filter(|(pod, beneficiary)| {
        own.contains(pod)
            || own.contains(beneficiary)
            || gangs.iter().any(|(gang, _)| gang == beneficiary)
    });
    let mut evictions: Vec<_> = evictions.map(|(pod, other)| Eviction::new(pod, other)).collect();
    evictions.sort_unstable();
    let gang = foremost.and_then(|key| pods[key].gang.as_ref()).map(|(gang, _)| gang);
    let mut explanation = Explanation {
        kind: subject.kind.to_string(),
        name: subject.key.to_string(),
        gang: gang.map(Key::to_string),
        state: foremost.map_or(State::NoPods, state_of),
        reason: None,
        message: None,
        running: running.filter_map(|(key, pod)| Some(on(key, pod.node.as_ref()?))).collect(),
        placements: concerned().filter_map(|it| Some(on(it.0, driver.placed.get(it.0)?))).collect(),
        waiting: waiting.map(|(key, _)| key.to_string()).collect(),
        evictions,
        remedies: Vec::new(),
        purchases: Vec::new(),
    };
    if let Some(pod) = foremost.filter(|_| explanation.state == State::Waiting) {
        explanation.diagnose(&mut driver, pod);
    }
    Ok(explanation)
}

fn name_pod(subjects: &mut Subjects, key: &Key, pod: &Before) {
    let beside = |name: &str| Key::new(key.namespace.clone(), name);
    subjects.add(POD, key.clone(), Some(key));
    if let Some((gang, name)) = &pod.gang {
        subjects.add(GANG, gang.clone(), Some(key));
        if let Some(kind) = name.declared_by {
            subjects.add(&kind.to_string(), gang.clone(), Some(key));
        }
    }
    if let Some((kind, name)) = pod.workload.as_ref().and_then(|it| it.split_once('/')) {
        subjects.add(kind, beside(name), Some(key));
    }
}

impl Explanation {
    fn diagnose(&mut self, driver: &mut Driver, pod: &Key) {
        let planned =
            driver.engine.waiting().find(|(key, _)| *key == pod).and_then(|(_, wait)| wait);
        let (wait, tried) = if planned.as_deref() == Some(&Wait::Preparing(Preparation::Nodes)) {
            self.purchases = driver.providers.purchases();
            (planned, Vec::new())
        } else {
            driver.engine.explain(pod).map_or_default(|it| (it.wait, it.tried))
        };
        let pending = wait.map_or_else(|| Pending::untried(pod), |wait| Pending::new(pod, &wait));
        (self.reason, self.message) = (Some(pending.reason), Some(pending.message));
        let remedies = tried.iter().map(|it| Remedy { fits: it.fits, message: it.to_string() });
        self.remedies = remedies.collect();
        self.remedies.sort_by_key(|remedy| !remedy.fits);
    }
}
