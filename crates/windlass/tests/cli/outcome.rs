//! `plan` on objects from the testbed's builders, with its result in short.

use std::collections::{BTreeMap, BTreeSet};

pub use windlass_testbed::objects::*;

use crate::support::*;

#[derive(Debug)]
pub struct Outcome {
    /// By the pod's name, with its node, its message and its beneficiary.
    pub placed: BTreeMap<String, String>,
    pub pending: BTreeMap<String, String>,
    pub evicted: BTreeMap<String, String>,
    pub stderr: String,
}

pub fn manifests(objects: &[&[Object]]) -> String {
    objects.iter().copied().flatten().map(|object| format!("{object}\n")).collect()
}

#[track_caller]
pub fn plan(objects: &[&[Object]]) -> Outcome {
    plan_with(&[], objects)
}

#[track_caller]
pub fn plan_with(args: &[&str], objects: &[&[Object]]) -> Outcome {
    let run = windlass(&[&["plan", "-o", "json", "-"], args].concat(), manifests(objects));
    let plan = run.json();
    let rows = |list: &str, field: &str| {
        let row = |row: &Value| {
            let name = row["pod"].as_str().unwrap().split_once('/').unwrap().1;
            (name.to_owned(), row[field].as_str().unwrap().to_owned())
        };
        plan[list].as_array().unwrap().iter().map(row).collect()
    };
    let (placed, pending) = (rows("placements", "node"), rows("pending", "message"));
    Outcome { placed, pending, evicted: rows("evictions", "for"), stderr: run.stderr }
}

impl Outcome {
    /// How many of the pods whose names start so are placed.
    pub fn count(&self, prefix: &str) -> usize {
        self.placed.keys().filter(|name| name.starts_with(prefix)).count()
    }

    /// The racks that such pods are in, on nodes from [`racks`].
    pub fn racks(&self, prefix: &str) -> BTreeSet<&str> {
        let theirs = self.placed.iter().filter(|(name, _)| name.starts_with(prefix));
        theirs.map(|(_, node)| node.split_once('-').unwrap().0).collect()
    }

    #[track_caller]
    pub fn assert_waits(&self, pod: &str, words: &str) {
        assert!(self.pending.get(pod).is_some_and(|it| it.contains(words)), "{pod}: {self:#?}");
    }
}

/// Racks `r0`, `r1` and so on, of this many one-GPU nodes each.
pub fn racks(sizes: &[usize]) -> Vec<Object> {
    let rack = |(rack, size): (usize, &usize)| {
        (0..*size)
            .map(move |at| node(&format!("r{rack}-{at}"), 1).label("rack", format!("r{rack}")))
    };
    sizes.iter().enumerate().flat_map(rack).collect()
}

/// One-GPU pods, each changed by `edit`.
pub fn some(name: &str, count: usize, edit: impl Fn(Object) -> Object) -> Vec<Object> {
    pods(name, count, 1).into_iter().map(edit).collect()
}
