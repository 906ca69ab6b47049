//! Runs the WorkloadScalers: one task for each, so that a slow source holds up only its own.

mod claims;
mod kinds;
mod report;
mod scale;
mod scaler;
mod sources;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::future::pending;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

pub use reqwest::Url;
use serde_json::Value;
use tokio::select;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use windlass_api::crd::{VERSION, scaler::PLURAL};
use windlass_api::keys::GROUP;
use windlass_core::Event;
use windlass_core::object::{Expectation, Key};

use self::claims::{Claimant, Claims};
use self::kinds::Kinds;
pub use self::scale::{DEFAULT_TARGETS, is_node_group};
pub use self::sources::PrometheusOptions;
use self::sources::Sources;
use crate::context::Context;
use crate::engine_thread::Input;
use crate::mirror::Change;
use crate::parting::LastWord;
use crate::resource::Resource;

pub(crate) const SCALERS: Resource = Resource { group: GROUP, version: VERSION, plural: PLURAL };

/// Reads and writes of scales and statuses, which must not crowd out bindings.
const REQUESTS_AT_ONCE: usize = 16;

#[derive(Clone, Debug)]
pub struct ReplicaOptions {
    /// What may be scaled, as in `deployments.apps`.
    pub targets: Vec<String>,
    /// How often scales, and metrics that are not scraped, are read.
    pub sync_period: Duration,
    pub prometheus: Option<PrometheusOptions>,
    /// Where the scalers say how they are doing.
    pub summaries: Arc<Summaries>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub key: Key,
    /// As in `Deployment/llm`.
    pub target: String,
    pub current: u32,
    pub desired: u32,
    pub maximum: u32,
    /// It wants more than that.
    pub is_capped: bool,
    /// The reason and message of the condition that keeps it from scaling.
    pub problem: Option<(String, String)>,
}

/// Every scaler's latest step. Empty on a standby.
#[derive(Debug, Default)]
pub struct Summaries(Mutex<BTreeMap<Key, Summary>>);

impl Summaries {
    pub fn snapshot(&self) -> Vec<Summary> {
        lock(&self.0).values().cloned().collect()
    }
}

/// What the scalers' tasks have in common.
struct Shared {
    context: Context,
    options: ReplicaOptions,
    claims: Claims,
    kinds: Kinds,
    sources: Sources,
    requests: Semaphore,
    last_writes: Semaphore,
}

struct Running {
    /// As of its latest change of spec.
    object: watch::Sender<Arc<Value>>,
    task: AbortHandle,
}

struct Supervisor {
    shared: Arc<Shared>,
    running: HashMap<Key, Running>,
    tasks: JoinSet<()>,
    watches_rivals: bool,
}

/// Never returns.
pub(crate) async fn serve(context: Context, options: ReplicaOptions, mut last_word: LastWord) {
    let shared = Arc::new(Shared {
        sources: Sources::new(&context.server, &options),
        context: context.clone(),
        options,
        claims: Claims::default(),
        kinds: Kinds::default(),
        requests: Semaphore::new(REQUESTS_AT_ONCE),
        last_writes: Semaphore::new(REQUESTS_AT_ONCE),
    });
    let mut all = Supervisor {
        shared,
        running: HashMap::new(),
        tasks: JoinSet::new(),
        watches_rivals: false,
    };
    let (sender, mut changes) = mpsc::unbounded_channel();
    all.tasks.spawn(async move { context.mirror(SCALERS, |it| drop(sender.send(it))).await });
    loop {
        select! {
            Some(change) = changes.recv() => all.follow(change, &last_word),
            _ = last_word.due() => break,
            Some(ended) = all.tasks.join_next() => match ended {
                Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
                _ => {}
            },
        }
    }
    drop(last_word);
    // The scalers are still writing.
    pending().await
}

impl Supervisor {
    fn follow(&mut self, change: Change, last_word: &LastWord) {
        match change {
            Change::Applied(key, object) => self.apply(key, object, last_word),
            Change::Deleted(key) => self.stop(&key),
            Change::Listed(objects) => {
                let listed: HashSet<&Key> = objects.iter().map(|(key, _)| key).collect();
                let gone = self.running.keys().filter(|key| !listed.contains(key)).cloned();
                Vec::from_iter(gone).iter().for_each(|key| self.stop(key));
                objects.into_iter().for_each(|(key, object)| self.apply(key, object, last_word));
            }
            Change::Forbidden => {
                let topic = format!("not allowed to read {SCALERS}, so none is served");
                self.shared.context.server.trouble.warn(topic, "deploy/rbac.yaml grants it");
                self.follow(Change::Listed(Vec::new()), last_word);
            }
        }
    }

    fn apply(&mut self, key: Key, object: Value, last_word: &LastWord) {
        let keeps = |running: &Running, field| {
            running.object.borrow()["metadata"][field] == object["metadata"][field]
        };
        match self.running.get(&key).filter(|it| keeps(it, "uid")) {
            // The echo of a status.
            Some(running) if keeps(running, "generation") => {}
            Some(running) => {
                self.shared.claims.set(Claimant::Scaler, &key, Some(&object));
                running.object.send_replace(object.into());
            }
            None => self.start(key, object, last_word),
        }
    }

    fn start(&mut self, key: Key, object: Value, last_word: &LastWord) {
        self.stop(&key);
        if !std::mem::replace(&mut self.watches_rivals, true) {
            let shared = self.shared.clone();
            self.tasks.spawn(async move { shared.claims.watch_rivals(&shared.context).await });
        }
        self.shared.claims.set(Claimant::Scaler, &key, Some(&object));
        let (object, updates) = watch::channel(object.into());
        let task = self.tasks.spawn(scaler::run(
            self.shared.clone(),
            key.clone(),
            updates,
            last_word.clone(),
        ));
        self.running.insert(key, Running { object, task });
    }

    fn stop(&mut self, key: &Key) {
        if let Some(running) = self.running.remove(key) {
            running.task.abort();
            self.shared.claims.set(Claimant::Scaler, key, None);
            lock(&self.shared.options.summaries.0).remove(key);
            let (shared, key) = (self.shared.clone(), key.clone());
            self.tasks.spawn(async move { shared.expect_nothing(key).await });
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        lock(&self.shared.options.summaries.0).clear();
    }
}

impl Shared {
    async fn expect(&self, expectation: Expectation) {
        // The term ends when its engine does.
        let _ = self.context.engine.send(Input::Events(vec![Event::Expect(expectation)])).await;
    }

    async fn expect_nothing(&self, key: Key) {
        self.expect(Expectation { key, selector: Default::default(), pods: 0, template: None })
            .await;
    }

    async fn limited<T>(&self, request: impl Future<Output = T>) -> T {
        let _permit = self.requests.acquire().await;
        request.await
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under this lock")
}
