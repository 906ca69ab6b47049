//! Builds the tree from Queue objects, and finds the queue that a pod belongs in.

use std::collections::BTreeMap;
use std::ops::Index;
use std::time::Duration;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Amounts;
use super::fairness::Standing;
use crate::object::{CPU, Key, MEMORY, Measure, Name, Queue, QueueState, QueueTerms, is_gpu};
use crate::{QueueWait, Time};

const DEEPEST_TREE: usize = 16;
const DEFAULT_QUEUE: &str = "default";

/// Parents come before their children.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QueueId(pub(super) u32);

impl QueueId {
    /// The whole cluster, and the only queue while there are no Queue objects.
    pub const ROOT: Self = Self(0);
    /// Bound pods of ours that have no usable queue, and pods that another system has charged.
    /// All that they use is borrowed.
    pub const STRAYS: Self = Self(1);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub struct Account {
    pub name: Name,
    /// From the root's child down to itself.
    pub path: SmallVec<QueueId, 4>,
    pub children: Vec<QueueId>,
    pub terms: QueueTerms,
    /// These three take its ancestors into account.
    pub state: QueueState,
    pub min_runtime: Duration,
    pub problem: Option<Name>,
    pub(super) reserved: Amounts,
    pub(super) quota: Amounts,
    pub(super) limits: Vec<(usize, i64)>,
    /// By running pods and holds, here and below.
    pub(super) used: Amounts,
    pub(super) held: Amounts,
    pub(super) waiting: Amounts,
    /// By pods that may not be preempted.
    pub(super) shielded: Amounts,
    /// What is used, plus what children keep in reserve.
    pub(super) committed: Amounts,
    pub(super) share: Amounts,
    /// Nonzero for measures of which it and its siblings want more than there is.
    pub(super) contended: Amounts,
    pub(super) past: SmallVec<f64, 4>,
    pub(super) past_at: Time,
    pub(super) standing: Standing,
}

impl Account {
    pub(super) fn parent(&self) -> QueueId {
        self.path.iter().rev().nth(1).copied().unwrap_or(QueueId::ROOT)
    }

    fn admits(&self, namespace: &Name) -> bool {
        self.terms.allowed_namespaces.as_ref().is_none_or(|allowed| allowed.contains(namespace))
    }
}

pub struct Tree {
    pub measures: Vec<Measure>,
    pub(super) is_gpu: Vec<bool>,
    pub(super) accounts: Vec<Account>,
    ids: FxHashMap<Name, QueueId>,
    /// By namespace and alias. The first queue by name to claim one has it.
    aliases: FxHashMap<Key, Name>,
    /// The leaves that name each namespace.
    homes: FxHashMap<Name, Vec<QueueId>>,
    /// What the nodes offer, less what other schedulers' pods use.
    pub(super) capacity: Amounts,
    pub(super) shares_are_stale: bool,
    pub(super) anyone_borrows: bool,
}

impl Index<QueueId> for Tree {
    type Output = Account;

    fn index(&self, id: QueueId) -> &Account {
        &self.accounts[id.index()]
    }
}

impl Default for Tree {
    fn default() -> Self {
        Self::new(&BTreeMap::new(), &[])
    }
}

impl Tree {
    /// `gpu_resources` are those that the cluster has, which count whether a queue names them or
    /// not.
    pub fn new(queues: &BTreeMap<Name, Queue>, gpu_resources: &[Name]) -> Self {
        let mut tree = Self {
            measures: Vec::new(),
            is_gpu: Vec::new(),
            accounts: vec![Account::default()],
            ids: FxHashMap::default(),
            aliases: FxHashMap::default(),
            homes: FxHashMap::default(),
            capacity: Amounts::default(),
            shares_are_stale: true,
            anyone_borrows: false,
        };
        if queues.is_empty() {
            return tree;
        }
        for resource in gpu_resources.iter().cloned().chain([CPU.into(), MEMORY.into()]) {
            tree.measure(&Measure { resource, model: None });
        }
        for queue in queues.values().rev() {
            tree.aliases
                .extend(queue.terms.aliases.iter().map(|it| (it.clone(), queue.name.clone())));
        }
        let strays = QueueTerms { priority: i32::MIN, ..QueueTerms::default() };
        tree.open(Name::default(), strays, QueueId::ROOT, None);
        let mut by_depth: Vec<_> = queues.values().map(|q| (depth(q, queues), q)).collect();
        by_depth.sort_by_key(|(depth, _)| depth.clone().unwrap_or(0));
        for (depth, queue) in by_depth {
            let parent = queue.terms.parent.as_ref().filter(|_| depth.is_ok());
            let parent = parent.map_or(QueueId::ROOT, |name| tree.ids[name]);
            let id = tree.open(queue.name.clone(), queue.terms.clone(), parent, depth.err());
            tree.ids.insert(queue.name.clone(), id);
            tree.restore_past(id, &queue.status);
        }
        for id in tree.queues().rev() {
            tree.complete(id);
        }
        tree
    }

    pub fn is_active(&self) -> bool {
        self.accounts.len() > 1
    }

    /// Those that are objects, parents first.
    pub fn queues(&self) -> impl DoubleEndedIterator<Item = QueueId> + use<> {
        (QueueId::STRAYS.0 + 1..self.accounts.len() as u32).map(QueueId)
    }

    /// The root's child that the queue is under.
    pub fn top_of(&self, queue: QueueId) -> QueueId {
        self[queue].path.first().copied().unwrap_or(QueueId::ROOT)
    }

    pub fn find(&self, name: &str) -> Option<QueueId> {
        self.ids.get(name).copied()
    }

    pub fn has_gpus(&self, amounts: &Amounts) -> bool {
        amounts.measures().any(|measure| self.is_gpu[measure])
    }

    pub fn index_of(&self, resource: &str, model: Option<&str>) -> Option<usize> {
        let is_it =
            |known: &Measure| &*known.resource == resource && known.model.as_deref() == model;
        self.measures.iter().position(is_it)
    }

    fn measure(&mut self, measure: &Measure) -> usize {
        self.index_of(&measure.resource, measure.model.as_deref()).unwrap_or_else(|| {
            self.measures.push(measure.clone());
            self.is_gpu.push(measure.model.is_none() && is_gpu(&measure.resource));
            self.measures.len() - 1
        })
    }

    fn open(
        &mut self,
        name: Name,
        terms: QueueTerms,
        parent: QueueId,
        flaw: Option<Name>,
    ) -> QueueId {
        let (id, above) = (QueueId(self.accounts.len() as u32), &self[parent]);
        let inherited =
            || above.problem.as_ref().map(|_| format!("its parent {} is unusable", above.name));
        let mut account = Account {
            name,
            path: above.path.iter().copied().chain([id]).collect(),
            state: terms.state.max(above.state),
            min_runtime: terms.min_runtime.unwrap_or(above.min_runtime),
            problem: flaw.or(terms.problem.clone()).or_else(|| inherited().map(Name::from)),
            ..Account::default()
        };
        let mut of_models = Amounts::default();
        for allowance in &terms.allowances {
            let measure = self.measure(&allowance.measure);
            account.reserved[measure] = allowance.reserved;
            account.quota[measure] = allowance.quota.max(allowance.reserved);
            account.limits.extend(allowance.limit.map(|limit| (measure, limit)));
            if allowance.measure.model.is_some() {
                let all = self.measure(&Measure { model: None, ..allowance.measure.clone() });
                of_models.charge(all, account.quota[measure]);
            }
        }
        account.quota.add(&of_models.beyond(&account.quota), 1);
        account.terms = terms;
        self.accounts.push(account);
        self.accounts[parent.index()].children.push(id);
        id
    }

    /// Called once all its children are complete.
    fn complete(&mut self, id: QueueId) {
        let promised: Amounts = self[id].children.iter().map(|child| &self[*child].quota).sum();
        let account = &mut self.accounts[id.index()];
        account.quota.add(&promised.beyond(&account.quota), 1);
        let (kept, parent) = (account.kept(), account.parent());
        if account.children.is_empty() {
            for namespace in account.terms.allowed_namespaces.iter().flatten() {
                self.homes.entry(namespace.clone()).or_default().push(id);
            }
        }
        self.accounts[parent.index()].committed.add(&kept, 1);
    }

    /// As [`Self::resolve`], for a name that may be an alias. So may `default`.
    pub fn resolve_label(
        &self,
        namespace: &Name,
        label: Option<&Name>,
    ) -> Result<QueueId, QueueWait> {
        let aliased = (!self.aliases.is_empty()).then(|| {
            let alias = label.cloned().unwrap_or_else(|| DEFAULT_QUEUE.into());
            self.aliases.get(&Key::new(namespace.clone(), alias))
        });
        self.resolve(namespace, aliased.flatten().or(label))
    }

    /// The leaf that work of this namespace is charged to. Without a label, that is the only one
    /// that names the namespace, or else the one called `default`.
    pub fn resolve(&self, namespace: &Name, label: Option<&Name>) -> Result<QueueId, QueueWait> {
        if !self.is_active() {
            return Ok(QueueId::ROOT);
        }
        let id = match (label, self.homes.get(namespace).map(Vec::as_slice)) {
            (Some(name), _) => self.find(name).ok_or(QueueWait::Unknown(name.clone()))?,
            (None, Some([only])) => *only,
            (None, _) => self.find(DEFAULT_QUEUE).ok_or(QueueWait::Unnamed)?,
        };
        let (account, name) = (&self[id], || self[id].name.clone());
        if !account.path.iter().all(|above| self[*above].admits(namespace)) {
            return Err(QueueWait::Closed(name()));
        }
        match &account.problem {
            Some(problem) => Err(QueueWait::Unusable(name(), problem.clone())),
            None if account.children.is_empty() => Ok(id),
            None => {
                Err(QueueWait::Unusable(name(), "it has children, and work goes in leaves".into()))
            }
        }
    }
}

fn depth(queue: &Queue, queues: &BTreeMap<Name, Queue>) -> Result<usize, Name> {
    let mut seen = vec![&queue.name];
    let mut next = &queue.terms.parent;
    while let Some(name) = next {
        if seen.contains(&name) {
            return Err(format!("its parents form a cycle through {name}").into());
        }
        if seen.len() == DEEPEST_TREE {
            return Err(format!("it is nested more than {DEEPEST_TREE} deep").into());
        }
        let missing = || Name::from(format!("its ancestor {name} does not exist"));
        next = &queues.get(name).ok_or_else(missing)?.terms.parent;
        seen.push(name);
    }
    Ok(seen.len())
}
