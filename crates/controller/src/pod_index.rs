//! The pods of the namespaces that a scaler or sizer asks about.
//!
//! A namespace is listed once, at the first question. From then on the engine's own watch keeps it
//! current, so a cluster without scalers pays nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::{OnceCell, watch};
use tokio::time::timeout;
use windlass_api::wire::Pod;
use windlass_core::object::{Key, Name, Operator, Selector};

use crate::list::every_page;
use crate::resource::PODS;
use crate::server::{Failure, Server};

/// For a list of every pod to end.
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct PodIndex {
    server: Server,
    /// `None` while there is no watch to keep them current.
    namespaces: Mutex<Option<HashMap<Name, Arc<Namespace>>>>,
    is_watched: watch::Sender<bool>,
}

#[derive(Default)]
struct Namespace {
    listed: OnceCell<()>,
    pods: Mutex<Pods>,
}

#[derive(Default)]
struct Pods {
    by_name: BTreeMap<Name, Arc<Pod>>,
    by_label: HashMap<(Name, Name), BTreeSet<Name>>,
    /// What the watch has spoken of before the list ended, which the list must not overwrite.
    watched: BTreeSet<Name>,
}

impl PodIndex {
    pub fn new(server: &Server) -> Self {
        Self {
            server: server.clone(),
            namespaces: Mutex::default(),
            is_watched: Default::default(),
        }
    }

    /// By name. Fails rather than answer from a copy that is no longer kept current.
    pub async fn select(
        &self,
        namespace: &Name,
        selector: &Selector,
    ) -> Result<Vec<Arc<Pod>>, Failure> {
        let _ = timeout(PATIENCE, self.is_watched.subscribe().wait_for(|it| *it)).await;
        let known = lock(&self.namespaces)
            .as_mut()
            .map(|all| all.entry(namespace.clone()).or_default().clone())
            .ok_or_else(|| Failure::NotSent("pods are being listed".into()))?;
        known.listed.get_or_try_init(|| self.list(namespace, &known)).await?;
        Ok(lock(&known.pods).select(selector))
    }

    async fn list(&self, name: &str, namespace: &Namespace) -> Result<(), Failure> {
        let pods = every_page(&self.server, PODS, name, |json| trimmed(json.get())).await?;
        lock(&namespace.pods).fill(pods);
        Ok(())
    }

    /// A watch starts or ends. Either way, changes may have been missed.
    pub fn set_watched(&self, is_watched: bool) {
        *lock(&self.namespaces) = is_watched.then(HashMap::new);
        self.is_watched.send_replace(is_watched);
    }

    /// From the watch; without `json` if the pod is gone.
    pub fn update(&self, key: &Key, json: Option<&str>) {
        if let Some(known) = lock(&self.namespaces).as_ref().and_then(|it| it.get(&key.namespace)) {
            let mut pods = lock(&known.pods);
            if !known.listed.initialized() {
                pods.watched.insert(key.name.clone());
            }
            pods.set(&key.name, json.and_then(trimmed));
        }
    }
}

impl Pods {
    fn fill(&mut self, listed: Vec<Pod>) {
        let watched = std::mem::take(&mut self.watched);
        for pod in listed.into_iter().filter(|pod| !watched.contains(&pod.metadata.name)) {
            self.set(&pod.metadata.name.clone(), Some(pod));
        }
    }

    fn set(&mut self, name: &Name, pod: Option<Pod>) {
        for label in self.by_name.remove(name).iter().flat_map(|old| labels(old)) {
            let names = self.by_label.entry(label.clone()).or_default();
            names.remove(name);
            if names.is_empty() {
                self.by_label.remove(&label);
            }
        }
        if let Some(pod) = pod {
            for label in labels(&pod) {
                self.by_label.entry(label).or_default().insert(name.clone());
            }
            self.by_name.insert(name.clone(), Arc::new(pod));
        }
    }

    fn select(&self, selector: &Selector) -> Vec<Arc<Pod>> {
        let none = BTreeSet::new();
        let with_label = selector.0.iter().filter_map(|rule| match &rule.operator {
            Operator::In(values) if values.len() == 1 => {
                Some(self.by_label.get(&(rule.key.clone(), values[0].clone())).unwrap_or(&none))
            }
            _ => None,
        });
        let matches = |pod: &&Arc<Pod>| {
            selector.0.iter().all(|rule| rule.operator.accepts(pod.metadata.labels.get(&rule.key)))
        };
        match with_label.min_by_key(|names| names.len()) {
            Some(names) => {
                names.iter().map(|it| &self.by_name[it]).filter(matches).cloned().collect()
            }
            None => self.by_name.values().filter(matches).cloned().collect(),
        }
    }
}

fn labels(pod: &Pod) -> impl Iterator<Item = (Name, Name)> {
    pod.metadata.labels.iter().map(|(key, value)| (key.clone(), value.clone()))
}

/// Without the large parts that only placement reads.
fn trimmed(json: &str) -> Option<Pod> {
    let mut pod: Pod = serde_json::from_str(json).ok()?;
    pod.spec.affinity = None;
    pod.spec.tolerations = Vec::new();
    pod.spec.topology_spread_constraints = Vec::new();
    Some(pod)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use windlass_core::object::Requirement;

    use super::*;

    fn pod(name: &str, app: &str) -> Pod {
        trimmed(&json!({"metadata": {"name": name, "labels": {"app": app}}}).to_string()).unwrap()
    }

    #[test]
    fn a_list_neither_revives_nor_reverts_what_the_watch_has_changed() {
        let mut pods = Pods { watched: ["gone".into(), "moved".into()].into(), ..Pods::default() };
        pods.set(&"moved".into(), Some(pod("moved", "web")));
        pods.set(&"moved".into(), Some(pod("moved", "other")));
        pods.fill(["gone", "moved", "still"].map(|name| pod(name, "web")).into());
        let selected = pods.select(&Selector(vec![Requirement::equals("app", "web")]));
        assert_eq!(Vec::from_iter(selected.iter().map(|it| &*it.metadata.name)), ["still"]);
    }
}
