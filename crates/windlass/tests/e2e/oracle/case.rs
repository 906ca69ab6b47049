//! A few nodes, their pods, and one pod that waits. Labels and namespaces keep each case to itself.

use std::fmt;
use std::ops::RangeInclusive;

use fastrand::Rng;

use crate::support::*;

/// The name of the pod that waits.
pub const SUBJECT: &str = "subject";
pub const DOMAINS: [&str; 3] = ["a", "b", "c"];

pub struct Case {
    /// Also its namespace.
    pub name: String,
    pub filters: Vec<&'static str>,
    pub dice: Dice,
    pub nodes: Vec<Object>,
    subject: Object,
    others: Vec<Object>,
    /// Deleted once created. With no kubelet or controller to finish the job, they stay
    /// terminating.
    terminating: Vec<Object>,
    /// Given the subject as their owner once it has a UID.
    owned: Vec<Object>,
}

pub struct Dice(Rng);

impl Dice {
    pub fn roll(&mut self, range: RangeInclusive<usize>) -> usize {
        self.0.usize(range)
    }

    pub fn one_in(&mut self, sides: usize) -> bool {
        self.0.usize(..sides) == 0
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.0.usize(..options.len())].clone()
    }

    pub fn several<T>(
        &mut self,
        count: RangeInclusive<usize>,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.roll(count)).map(|_| make(self)).collect()
    }

    pub fn domains(&mut self) -> Vec<&'static str> {
        let count = self.pick(&[1, 1, 2]);
        self.0.choose_multiple(DOMAINS, count)
    }
}

impl Case {
    pub fn new(name: String, random: Rng) -> Self {
        let mut dice = Dice(random);
        let nodes = (0..dice.pick(&[1, 1, 2, 3])).map(|index| Self::node(&name, index)).collect();
        Self {
            subject: pod(SUBJECT, 0).namespace(&name).spec(json!({"nodeSelector": {"case": name}})),
            others: vec![namespace(&name)],
            filters: Vec::new(),
            terminating: Vec::new(),
            owned: Vec::new(),
            name,
            dice,
            nodes,
        }
    }

    fn node(case: &str, index: usize) -> Object {
        node(&format!("{case}-n{index}"), 0).label("case", case).allocatable("cpu", 8)
    }

    pub fn add_node(&mut self) {
        self.nodes.push(Self::node(&self.name, self.nodes.len()));
    }

    pub fn node_names(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.name().to_owned()).collect()
    }

    /// A name or label key that no other case uses.
    pub fn own(&self, name: &str) -> String {
        format!("{}-{name}", self.name)
    }

    /// A name that nothing else has.
    pub fn fresh_name(&self) -> String {
        self.own(&format!("o{}", self.others.len()))
    }

    pub fn subject(&mut self, change: impl FnOnce(&mut Dice, Object) -> Object) {
        self.subject = change(&mut self.dice, self.subject.clone());
    }

    pub fn label_namespace(&mut self, key: &str, value: &str) {
        self.others[0] = self.others[0].clone().label(key, value);
    }

    pub fn each_node(&mut self, mut change: impl FnMut(&mut Dice, Object) -> Object) {
        self.nodes = self.nodes.drain(..).map(|node| change(&mut self.dice, node)).collect();
    }

    /// Puts most nodes into one of [`DOMAINS`].
    pub fn label_nodes(&mut self, key: &str) {
        self.each_node(
            |dice, node| if dice.one_in(8) { node } else { node.label(key, dice.pick(&DOMAINS)) },
        );
    }

    /// Adds an object, moving it from the default namespace to the case's.
    pub fn add(&mut self, object: Object) {
        let in_default = object["metadata"]["namespace"] == "default";
        self.others.push(if in_default { object.namespace(&self.name) } else { object });
    }

    pub fn add_terminating(&mut self, object: Object) {
        self.add(object);
        self.terminating.extend(self.others.last().cloned());
    }

    pub fn add_owned(&mut self, object: Object) {
        self.add(object);
        self.owned.extend(self.others.last().cloned());
    }

    /// Adds another scheduler's pod to a node. Now and then it has finished, or is terminating.
    pub fn resident(&mut self, node: &str, build: impl FnOnce(&mut Dice, Object) -> Object) {
        let resident =
            pod(&self.fresh_name(), 0).on(node).spec(json!({"schedulerName": "another"}));
        let resident = build(&mut self.dice, resident);
        match self.dice.roll(0..=11) {
            0 => self.add(resident.with(json!({"status": {"phase": "Succeeded"}}))),
            1 => self.add_terminating(resident),
            _ => self.add(resident),
        }
    }

    /// Adds this many residents to each node.
    pub fn residents(
        &mut self,
        count: RangeInclusive<usize>,
        mut build: impl FnMut(&mut Dice, Object) -> Object,
    ) {
        for node in self.node_names() {
            for _ in 0..self.dice.roll(count.clone()) {
                self.resident(&node, &mut build);
            }
        }
    }

    fn surroundings(&self) -> impl Iterator<Item = &Object> {
        self.nodes.iter().chain(&self.others)
    }
}

pub async fn create_surroundings(cluster: &Cluster, cases: &[Case]) -> Result<()> {
    let objects = cases.iter().flat_map(Case::surroundings).cloned();
    let (namespaced, global): (Vec<_>, Vec<_>) =
        objects.partition(|it| it["metadata"].get("namespace").is_some());
    cluster.create_unordered(global).await?;
    cluster.create_unordered(namespaced).await?;
    for object in cases.iter().flat_map(|case| &case.terminating) {
        cluster.delete(object).await?;
    }
    Ok(())
}

pub async fn create_subjects(cluster: &Cluster, cases: &[Case]) -> Result<()> {
    cluster.create_unordered(cases.iter().map(|case| case.subject.clone())).await?;
    for case in cases {
        for object in &case.owned {
            let uid = &cluster.get(&case.subject).await?["metadata"]["uid"];
            let owner = json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "name": SUBJECT,
                "uid": uid,
                "controller": true,
            });
            cluster.patch(object, json!({"metadata": {"ownerReferences": [owner]}})).await?;
        }
    }
    Ok(())
}

/// As manifests for `windlass plan`.
impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [terminating, owned] =
            [&self.terminating, &self.owned].map(|it| Vec::from_iter(it.iter().map(Object::name)));
        writeln!(
            formatter,
            "# {} {:?}; terminating: {terminating:?}; owned: {owned:?}",
            self.name, self.filters
        )?;
        self.surroundings()
            .chain([&self.subject])
            .try_for_each(|object| writeln!(formatter, "--- {object}"))
    }
}
