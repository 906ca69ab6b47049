//! Our VerticalPodAutoscalers, and what their namespaces allow, kept current by watches.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;
use windlass_api::sizing::{self, ResourceQuota, VerticalPodAutoscaler, Vpa};
use windlass_api::wire::LimitRange;
use windlass_core::object::{Key, Name};
use windlass_core::sizing::Limits;

use super::VPAS;
use crate::mirror::{Change, Mirror};
use crate::resource::Resource;

const LIMIT_RANGES: Resource = Resource::v1("", "limitranges");
const QUOTAS: Resource = Resource::v1("", "resourcequotas");

#[derive(Default)]
pub(super) struct Objects {
    vpas: Store<Arc<Vpa>>,
    ranges: Store<LimitRange>,
    quotas: Store<ResourceQuota>,
}

impl Objects {
    /// Never returns. A cluster in which none is ours pays for one watch at most.
    pub async fn follow(&self, mirror: Mirror<'_>) {
        let (trouble, needed) = (&mirror.server.trouble, Notify::new());
        let vpas = mirror.run(VPAS, |change| {
            if let Change::Forbidden = change {
                trouble.warn(format!("not allowed to read {VPAS}"), "no pod is sized");
            }
            self.vpas.change(change, |key, json| {
                let read = <VerticalPodAutoscaler as Deserialize>::deserialize(json);
                let topic = || format!("ignoring one of the {VPAS}");
                let read = read.inspect_err(|it| trouble.warn(topic(), format!("{key}: {it}")));
                let vpa = Some(read.ok()?.translate()).filter(|vpa| vpa.is_ours)?;
                needed.notify_one();
                Some(Arc::new(vpa))
            });
        });
        let limits = async {
            needed.notified().await;
            tokio::join!(
                mirror.run(LIMIT_RANGES, |change| self.ranges.change(change, decoded)),
                mirror.run(QUOTAS, |change| self.quotas.change(change, decoded)),
            );
        };
        tokio::join!(vpas, limits);
    }

    pub fn namespaces(&self) -> Vec<Name> {
        let vpas = self.vpas.lock();
        let mut names: Vec<_> = vpas.iter().flatten().map(|it| it.0.namespace.clone()).collect();
        names.dedup();
        names
    }

    /// The oldest first, which is the one that is served if several have one target.
    pub fn vpas(&self, namespace: &Name) -> Vec<Arc<Vpa>> {
        let mut vpas = self.vpas.within(namespace).unwrap_or_default();
        vpas.sort_by(|a, b| a.rank().cmp(&b.rank()));
        vpas
    }

    /// `None` unless both kinds have been read.
    pub fn limits(&self, namespace: &Name) -> Option<Limits> {
        Some(sizing::limits(&self.ranges.within(namespace)?, &self.quotas.within(namespace)?))
    }
}

fn decoded<T: for<'de> Deserialize<'de>>(_: &Key, json: &Value) -> Option<T> {
    T::deserialize(json).ok()
}

/// `None` until it has been listed.
struct Store<T>(Mutex<Option<BTreeMap<Key, T>>>);

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Store<T> {
    fn change(&self, change: Change, decode: impl Fn(&Key, &Value) -> Option<T>) {
        let entry = |(key, json): (Key, Value)| decode(&key, &json).map(|object| (key, object));
        match (change, &mut *self.lock()) {
            (Change::Listed(all), known) => {
                *known = Some(all.into_iter().filter_map(entry).collect())
            }
            (Change::Forbidden, known) => *known = None,
            (Change::Applied(key, json), Some(known)) => {
                known.remove(&key);
                known.extend(entry((key, json)));
            }
            (Change::Deleted(key), Some(known)) => drop(known.remove(&key)),
            (_, None) => {}
        }
    }

    fn within(&self, namespace: &Name) -> Option<Vec<T>> {
        let known = self.lock();
        let from = known.as_ref()?.range(Key::new(namespace.clone(), "")..);
        Some(from.take_while(|it| it.0.namespace == *namespace).map(|it| it.1.clone()).collect())
    }

    fn lock(&self) -> MutexGuard<'_, Option<BTreeMap<Key, T>>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}
