//! From documents to objects.

mod finish;

use std::any::Any;
use std::collections::hash_map::Entry;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::DeserializeOwned;
use windlass_core::object::{Key, Kind, Name};

use super::admission::requests_from_limits;
use super::document::AN_OBJECT;
use super::operated::Expansion;
use super::{Dated, Document, Error, Manifests, Options, Piece, slips};
use crate::formats::volcano;
use crate::kinds::Parsed;
use crate::translate::budget::PodDisruptionBudget;
use crate::wire::{self, Meta, shared};
use crate::workload::Workload;
use crate::{KINDS, KindInfo, keys};

/// The kinds that only shape other objects, by group.
const SUPPORTING: [(&str, &str); 5] = [
    ("resource.k8s.io", "ResourceClaimTemplate"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("scheduling.k8s.io", "Workload"),
    ("node.k8s.io", "RuntimeClass"),
    ("", "LimitRange"),
];

pub(super) struct Collector<'a> {
    options: &'a Options,
    pub(super) result: Manifests,
    objects: Vec<Stage>,
    /// Items that wait for their list to say what they are.
    untyped: Vec<Document>,
    native_workloads: Vec<wire::NativeWorkload>,
    expansions: Vec<Expansion>,
    /// Those that no disruption controller has seen.
    unseen_budgets: FxHashSet<Key>,
    /// By API group and kind.
    seen: FxHashMap<(Name, Key), Origin>,
    generated_names: u32,
    /// Every document goes to `own`.
    undecoded: bool,
}

enum Stage {
    Parsed(Box<dyn Parsed>),
    Translated(Box<Dated>),
}

struct Origin {
    file: Name,
    line: u64,
    fingerprint: u64,
}

impl<'a> Collector<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            result: Manifests::default(),
            objects: Vec::new(),
            untyped: Vec::new(),
            native_workloads: Vec::new(),
            expansions: Vec::new(),
            unseen_budgets: FxHashSet::default(),
            seen: FxHashMap::default(),
            generated_names: 0,
            undecoded: false,
        }
    }

    pub fn undecoded(self) -> Self {
        Self { undecoded: true, ..self }
    }

    pub fn add(&mut self, piece: Piece) -> Result<(), Error> {
        match piece {
            Piece::Item(item) if item.kind.is_empty() => self.untyped.push(item),
            Piece::Whole(document) | Piece::Item(document) => self.add_document(document)?,
            Piece::Empty(file) => drop(self.result.warnings.insert(format!("{file} is empty"))),
            Piece::List(list) => {
                list.parse(|_| Ok(()))?;
                for mut item in std::mem::take(&mut self.untyped) {
                    item.kind = list.kind.strip_suffix("List").unwrap_or_default().into();
                    item.api_version.clone_from(&list.api_version);
                    self.add_document(item)?;
                }
            }
        }
        Ok(())
    }

    fn add_document(&mut self, document: Document) -> Result<(), Error> {
        let (api_version, kind) = (&*document.api_version, &*document.kind);
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        if [api_version, kind].iter().any(|word| word.is_empty() || !word.is_ascii()) {
            let cause = format!("expected {AN_OBJECT}");
            return Err(document.flaw.clone().unwrap_or_else(|| document.error(cause)));
        }
        if self.undecoded {
            self.result.own.push(document);
        } else if (api_version, kind) == ("batch.volcano.sh/v1alpha1", "Job") {
            self.add_volcano_job(&document)?;
        } else if Workload::KINDS.contains(&(api_version, kind)) {
            let mut workload = document.parse(|json| Workload::parse(kind, json))?;
            require_containers(&document, &workload.template.spec, "spec.template.spec")?;
            if self.register(&document, &mut workload.metadata, true)? {
                self.result.workloads.push(workload);
            }
        } else if let Some(info) = (KINDS.iter()).find(|info| {
            (info.group, info.name) == (group, kind) && info.versions.contains(&version)
        }) {
            self.add_object(&document, info)?;
        } else if super::scalers::describes(&document) {
            self.add_scaler(&document)?;
        } else if crate::import::vpa::VPA.describes(&document) {
            self.add_sizer(&document)?;
        } else if group == keys::GROUP {
            slips::refuse(&document, group)?;
            self.result.own.push(document);
        } else if SUPPORTING.contains(&(group, kind)) {
            self.add_supporting(&document)?;
        } else {
            self.skip(&document, group)?;
        }
        Ok(())
    }

    fn add_object(&mut self, document: &Document, info: &KindInfo) -> Result<(), Error> {
        let mut parsed = document.parse(info.parse)?;
        let is_stored = !parsed.metadata().uid.is_empty();
        if !self.register(document, parsed.metadata(), info.namespaced)? {
            return Ok(());
        }
        self.expansions.extend(Expansion::of(document, &*parsed)?);
        if let Some(PodDisruptionBudget { metadata, spec, status }) =
            (&*parsed as &dyn Any).downcast_ref()
        {
            self.result.budgets.insert(metadata.key(), spec.clone());
            if status.observed_generation == 0 && status.disruptions_allowed == 0 {
                self.unseen_budgets.insert(metadata.key());
            }
        }
        if info.kind == Kind::StorageClass {
            self.result.admission.add_storage_class(parsed.metadata());
        }
        // Slices and the pods of a dump need no defaults, and are far smaller once translated.
        let mut is_complete = info.kind == Kind::DeviceSlice;
        if let Some(pod) = (&mut *parsed as &mut dyn Any).downcast_mut::<wire::Pod>() {
            require_containers(document, &pod.spec, "spec")?;
            // Admission always sets the priority.
            is_complete = is_stored && pod.spec.priority.is_some();
            if is_complete {
                requests_from_limits(&mut pod.spec, None);
            }
        }
        self.objects.push(match is_complete {
            true => Stage::Translated(Box::new(self.translated(&mut *parsed))),
            false => Stage::Parsed(parsed),
        });
        Ok(())
    }

    fn add_volcano_job(&mut self, document: &Document) -> Result<(), Error> {
        let Some((metadata, job)) = self.supporting(document, true)? else { return Ok(()) };
        let job = volcano::Job { metadata, ..job };
        if let Some(expansion) = Expansion::of(document, &job)? {
            self.expansions.push(expansion);
            self.objects.push(Stage::Parsed(Box::new(job.pod_group())));
        }
        Ok(())
    }

    fn add_supporting(&mut self, document: &Document) -> Result<(), Error> {
        match &*document.kind {
            "PriorityClass" => {
                let class = self.supporting::<wire::PriorityClass>(document, false)?;
                class.inspect(|(_, class)| self.result.admission.add_priority_class(class));
            }
            "RuntimeClass" => {
                let class = self.supporting::<wire::RuntimeClass>(document, false)?;
                class.inspect(|(_, class)| self.result.admission.add_runtime_class(class));
            }
            "ResourceClaimTemplate" => {
                if let Some((metadata, template)) = self.supporting(document, true)? {
                    self.result.claim_templates.add(metadata.key(), &template);
                }
            }
            "LimitRange" => {
                if let Some((metadata, range)) = self.supporting(document, true)? {
                    self.result.admission.add_limit_range(&wire::LimitRange { metadata, ..range });
                }
            }
            _ => {
                if let Some((metadata, workload)) = self.supporting(document, true)? {
                    self.native_workloads.push(wire::NativeWorkload { metadata, ..workload });
                }
            }
        }
        Ok(())
    }

    /// The object with its completed metadata, unless it is a repeat.
    fn supporting<T: DeserializeOwned>(
        &mut self,
        document: &Document,
        namespaced: bool,
    ) -> Result<Option<(Meta, T)>, Error> {
        let mut metadata = document.decode::<wire::Header>()?.metadata;
        let is_new = self.register(document, &mut metadata, namespaced)?;
        Ok(is_new.then_some((metadata, document.decode()?)))
    }

    /// Counts a kind that we do not use.
    fn skip(&mut self, document: &Document, group: &str) -> Result<(), Error> {
        slips::refuse(document, group)?;
        let kind = &document.kind;
        if kind.ends_with("List") {
            document.parse(|_| Ok(()))?;
        }
        let label = if group.contains('.') { format!("{kind}.{group}") } else { kind.clone() };
        *self.result.skipped.entry(label).or_default() += 1;
        Ok(())
    }

    /// Completes the object's identity. False if the same object has been read before.
    pub(super) fn register(
        &mut self,
        document: &Document,
        metadata: &mut Meta,
        namespaced: bool,
    ) -> Result<bool, Error> {
        let kind = &document.kind;
        if metadata.name.is_empty() {
            if metadata.generate_name.is_empty() {
                return Err(document.error(format!("the {kind} has no metadata.name")));
            }
            metadata.name = format!("{}{:05}", metadata.generate_name, self.generated_names).into();
            self.generated_names += 1;
        }
        if !namespaced {
            metadata.namespace = Name::default();
        } else if metadata.namespace.is_empty() {
            metadata.namespace = shared(self.options.namespace.as_deref().unwrap_or("default"));
        }
        metadata.default_uid(kind);

        let group = document.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let (file, line) = (document.file.clone(), document.line);
        let origin = Origin { file, line, fingerprint: document.fingerprint(metadata) };
        match self.seen.entry((shared(&format!("{group}/{kind}")), metadata.key())) {
            Entry::Vacant(place) => {
                place.insert(origin);
                Ok(true)
            }
            Entry::Occupied(first) if first.get().fingerprint == origin.fingerprint => Ok(false),
            Entry::Occupied(first) => {
                let (key, Origin { file, line, .. }) = (metadata.key(), first.get());
                Err(document.error(format!("{kind} {key} differs from the one at {file}:{line}")))
            }
        }
    }

    fn translated(&self, parsed: &mut dyn Parsed) -> Dated {
        let pod = (&*parsed as &dyn Any).downcast_ref::<wire::Pod>();
        Dated {
            max_duration: pod.and_then(|pod| pod.spec.max_duration(&pod.metadata)),
            created: parsed.metadata().created(),
            object: parsed.translate(&self.options.translator),
        }
    }
}

/// Without this, a block at the wrong depth would pass for a pod that needs nothing.
fn require_containers(document: &Document, spec: &wire::PodSpec, path: &str) -> Result<(), Error> {
    if spec.containers.is_empty() && spec.node_name.is_empty() {
        return Err(document.error(format!("the {} has no {path}.containers", document.kind)));
    }
    Ok(())
}
