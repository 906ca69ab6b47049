//! What the engine would do now: every action succeeds at once, and nothing else happens.

mod devices;
pub mod explain;
pub mod holdings;
mod purchases;
pub mod status;
mod subjects;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use windlass_api::manifest::{Manifests, volumes};
use windlass_api::workload::{self, TooManyPods};
use windlass_api::{Store, Translator};
use windlass_core::object::{Key, Name, Object};
use windlass_core::{Action, Engine, Event, Outcome, Settings, Time, Wait};

pub use self::devices::Device;
use self::purchases::Providers;
pub use self::purchases::{Purchase, Release};
pub use self::subjects::{NotFound, Query};

/// Long enough for the engine's short timers, and well short of the release of a gang.
const HORIZON: Duration = Duration::from_secs(60);

/// Each list is sorted by its first field.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Plan {
    pub placements: Vec<Placement>,
    pub pending: Vec<Pending>,
    pub evictions: Vec<Eviction>,
    pub purchases: Vec<Purchase>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub releases: Vec<Release>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub devices: Vec<Device>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Placement {
    pub pod: String,
    pub node: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Pending {
    pub pod: String,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Eviction {
    pub pod: String,
    #[serde(rename = "for")]
    pub beneficiary: String,
}

impl Eviction {
    fn new(pod: &Key, beneficiary: &Key) -> Self {
        Self { pod: pod.to_string(), beneficiary: beneficiary.to_string() }
    }
}

impl Pending {
    pub fn new(pod: &Key, wait: &Wait) -> Self {
        Self { pod: pod.to_string(), reason: wait.reason().into(), message: wait.to_string() }
    }

    fn untried(pod: &Key) -> Self {
        let message = "Its turn has not come yet".into();
        Self { pod: pod.to_string(), reason: "Pending".into(), message }
    }
}

impl Plan {
    /// From pods with their nodes, [`Engine::waiting`], and victims with their beneficiaries.
    pub fn new<'a>(
        placed: impl IntoIterator<Item = (Key, Name)>,
        waiting: impl IntoIterator<Item = (&'a Key, Option<Arc<Wait>>)>,
        evicted: impl IntoIterator<Item = (Key, Key)>,
    ) -> Self {
        fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
            let mut items: Vec<T> = items.collect();
            items.sort_unstable();
            items
        }
        let placement =
            |(pod, node): (Key, Name)| Placement { pod: pod.to_string(), node: node.to_string() };
        let pending = |(pod, wait): (&Key, Option<Arc<Wait>>)| match wait {
            Some(wait) => Pending::new(pod, &wait),
            None => Pending::untried(pod),
        };
        let eviction = |(pod, beneficiary): (Key, Key)| Eviction::new(&pod, &beneficiary);
        Self {
            placements: sorted(placed.into_iter().map(placement)),
            pending: sorted(waiting.into_iter().map(pending)),
            evictions: sorted(evicted.into_iter().map(eviction)),
            ..Self::default()
        }
    }

    /// Keeps what happens in one namespace, or on its behalf.
    pub fn restrict_to(&mut self, namespace: &str) {
        let within = |key: &str| key.split_once('/').is_some_and(|(its, _)| its == namespace);
        self.placements.retain(|placement| within(&placement.pod));
        self.devices.retain(|device| within(&device.pod));
        self.pending.retain(|pending| within(&pending.pod));
        self.evictions.retain(|eviction| within(&eviction.pod) || within(&eviction.beneficiary));
    }
}

/// The time is that of the newest object, so that the same input always gives the same plan.
/// Undated pods arrive after it, in the order of the input.
pub fn starting_state(
    manifests: Manifests,
    translator: &Translator,
) -> Result<(Vec<Object>, Time), TooManyPods> {
    let Manifests { objects, workloads, claim_templates, .. } = manifests;
    let of_workloads = workloads.iter().map(|workload| workload.metadata.created());
    let dates = objects.iter().map(|dated| dated.created).chain(of_workloads);
    let mut now = dates.flatten().max().unwrap_or_default();
    let arrive = |mut dated: windlass_api::manifest::Dated| {
        if let (None, Object::Pod(pod)) = (dated.created, &mut dated.object) {
            now.0 += 1;
            pod.created = now;
        }
        dated.object
    };
    let mut objects: Vec<Object> = objects.into_iter().map(arrive).collect();
    objects.extend(workload::expand(&workloads, &objects, Time(now.0 + 1), translator)?);
    devices::stamp(&mut objects, &claim_templates);
    let provisioned = volumes::settle(objects.iter_mut());
    objects.extend(provisioned.into_iter().map(Object::Volume));
    Ok((objects, Time(now.0 + 1 + workloads.len() as i64)))
}

pub fn for_objects(objects: Vec<Object>, now: Time) -> Plan {
    let mut driver = Driver::new(objects, now);
    driver.run_until(now + HORIZON);
    let devices = driver.devices();
    let (purchases, mut releases) = (driver.providers.purchases(), driver.providers.releases);
    releases.sort_unstable();
    Plan {
        purchases,
        releases,
        devices,
        ..Plan::new(driver.placed, driver.engine.waiting(), driver.evicted)
    }
}

/// Every gang, and those that nothing would ever start, each with why.
pub fn prospects(
    objects: Vec<Object>,
    now: Time,
) -> (Vec<windlass_core::GangSummary>, Vec<(Key, Wait)>) {
    let mut engine = engine_for(objects, now);
    (engine.gang_summaries(), engine.hopeless_gangs())
}

/// For questions alone: no action is carried out, so nothing needs to be stored.
fn engine_for(objects: Vec<Object>, now: Time) -> Engine {
    Driver::storing(objects, now, |_| false).engine
}

struct Driver {
    engine: Engine,
    now: Time,
    /// The objects that an action may read or change.
    stored: Store,
    placed: HashMap<Key, Name>,
    evicted: Vec<(Key, Key)>,
    providers: Providers,
}

impl Driver {
    fn new(objects: Vec<Object>, now: Time) -> Self {
        Self::storing(objects, now, |object| match object {
            Object::Pod(pod) => pod.node.is_none() || pod.shape.claims.is_some(),
            _ => true,
        })
    }

    fn storing(objects: Vec<Object>, now: Time, is_stored: fn(&Object) -> bool) -> Self {
        let engine = Engine::new(Settings { announce_bindings: false, ..Settings::default() });
        let (stored, placed, evicted) = Default::default();
        let providers = Providers::of(&objects);
        let mut driver = Self { engine, now, stored, placed, evicted, providers };
        driver.load(objects, is_stored);
        driver
    }

    /// As lists, the way that `run` starts.
    fn load(&mut self, objects: Vec<Object>, is_stored: fn(&Object) -> bool) {
        let kinds = || windlass_api::KINDS.iter().map(|info| info.kind);
        kinds().for_each(|kind| self.tell(Event::ListStarted(kind)));
        for object in objects {
            match is_stored(&object) {
                true => self.apply(object),
                false => self.tell(Event::Applied(object)),
            }
        }
        kinds().for_each(|kind| self.tell(Event::ListFinished(kind)));
        self.providers.reports().into_iter().for_each(|stock| self.tell(stock));
    }

    fn run_until(&mut self, end: Time) {
        loop {
            let actions = self.engine.poll(self.now);
            if actions.is_empty() {
                match self.engine.next_wakeup() {
                    Some(next) if next <= end => self.now = self.now.max(next),
                    _ => return,
                }
            }
            for (id, action) in actions {
                let mut echoes = Vec::new();
                let outcome = self.perform(action, &mut echoes).unwrap_or(Outcome::Gone);
                self.tell(Event::Finished(id, outcome));
                for echo in echoes {
                    match echo {
                        Event::Applied(object) => self.apply(object),
                        Event::Deleted(kind, key) => {
                            self.stored.remove(kind, &key);
                            self.tell(Event::Deleted(kind, key));
                        }
                        other => self.tell(other),
                    }
                }
            }
        }
    }

    /// `echoes` gets what the watches would report next. `None` if an object is missing.
    fn perform(&mut self, action: Action, echoes: &mut Vec<Event>) -> Option<Outcome> {
        let outcome = self.stored.perform(&action, self.now, echoes)?;
        match action {
            Action::Bind { pod, node, .. } => drop(self.placed.insert(pod.key, node)),
            Action::Evict { pod, beneficiary, .. } => {
                self.placed.remove(&pod.key);
                self.evicted.push((pod.key, beneficiary));
            }
            Action::Nodes(action) => return self.perform_on_nodes(action, echoes),
            _ => {}
        }
        Some(outcome)
    }

    fn apply(&mut self, object: Object) {
        self.stored.insert(object.clone());
        self.tell(Event::Applied(object));
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(self.now, event);
    }
}
