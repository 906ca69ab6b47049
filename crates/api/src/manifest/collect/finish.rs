//! Gives objects their defaults. That waits for the end, because their sources may come last.

use std::any::Any;
use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use windlass_core::object::{Key, Name, Namespace, Object};

use super::{Collector, Stage};
use crate::crd::node_group::NodeGroup;
use crate::formats::kueue;
use crate::keys::NAMESPACE_NAME;
use crate::manifest::{Dated, Error, Manifests, operated, volumes};
use crate::translate;
use crate::wire::{self, shared};
use crate::workload::{Controller, Workload};

impl Collector<'_> {
    pub fn finish(mut self) -> Result<Manifests, Error> {
        if let Some(item) = self.untyped.pop() {
            self.add_document(item)?;
        }
        self.settle_rivals();
        for stage in std::mem::take(&mut self.objects) {
            let dated = match stage {
                Stage::Translated(dated) => *dated,
                Stage::Parsed(mut parsed) => {
                    self.admit(&mut *parsed);
                    self.translated(&mut *parsed)
                }
            };
            self.result.objects.push(dated);
        }
        operated::add_missing(std::mem::take(&mut self.expansions), &mut self.result);
        self.admit_workloads();
        self.add_daemon_sets();
        self.result.settle_budgets(&self.unseen_budgets);
        self.add_namespaces();
        let objects = &mut self.result.objects;
        let provisioned = volumes::settle(objects.iter_mut().map(|dated| &mut dated.object));
        objects.extend(provisioned.into_iter().map(|volume| undated(Object::Volume(volume))));
        Ok(self.result)
    }

    fn admit(&mut self, parsed: &mut dyn Any) {
        let Manifests { admission, warnings, objects, .. } = &mut self.result;
        if let Some(pod) = parsed.downcast_mut::<wire::Pod>() {
            admission.pod(&pod.metadata.namespace, &mut pod.spec, warnings);
            let claim_kind = shared("/PersistentVolumeClaim");
            let claims = translate::ephemeral_claims(pod)
                .filter(|claim| !self.seen.contains_key(&(claim_kind.clone(), claim.key.clone())));
            let created = pod.metadata.created();
            objects.extend(claims.map(|c| Dated { created, ..undated(Object::VolumeClaim(c)) }));
        } else if let Some(node) = parsed.downcast_mut::<wire::Node>() {
            admission.node(node);
        } else if let Some(claim) = parsed.downcast_mut::<wire::Claim>() {
            admission.claim(claim);
        } else if let Some(wire::Volume { status, .. }) = parsed.downcast_mut() {
            if status.phase.is_empty() {
                status.phase = "Available".into();
            }
        } else if let Some(wire::PodGroup { spec, .. }) = parsed.downcast_mut() {
            admission.group(spec, warnings);
        } else if let Some(wire::CompositePodGroup { spec, .. }) = parsed.downcast_mut() {
            admission.group(spec, warnings);
        } else if let Some(wire::Header { metadata }) = parsed.downcast_mut() {
            metadata.labels.insert(NAMESPACE_NAME, metadata.name.clone());
        }
    }

    fn admit_workloads(&mut self) {
        let Manifests { admission, warnings, workloads, objects, .. } = &mut self.result;
        let deployment_kind = shared("apps/Deployment");
        workloads.retain(|Workload { metadata, .. }| {
            let owner = metadata.controller().filter(|owner| owner.is("apps/v1", "Deployment"));
            let key = owner.map(|owner| Key::new(metadata.namespace.clone(), owner.name.clone()));
            key.is_none_or(|key| !self.seen.contains_key(&(deployment_kind.clone(), key)))
        });
        // A workload's manifest has no UID, but its running pods know it.
        let owners: FxHashMap<(&str, &str), &Name> = (objects.iter())
            .filter_map(|dated| match &dated.object {
                Object::Pod(pod) => Some((&pod.key.namespace, pod.owner.as_ref()?)),
                _ => None,
            })
            .map(|(namespace, owner)| ((&**namespace, &*owner.workload), &owner.uid))
            .collect();
        let templates: FxHashMap<Key, &wire::PodGroupSpec> = (self.native_workloads.iter())
            .filter_map(|wire::NativeWorkload { metadata, spec }| {
                let owner = &spec.controller_ref;
                let [template] = &spec.pod_group_templates[..] else { return None };
                let key = Key::new(metadata.namespace.clone(), owner.name.clone());
                ((&*owner.api_group, &*owner.kind) == ("batch", "Job")).then_some((key, template))
            })
            .collect();
        for workload in workloads {
            let kind = workload.kind();
            let Workload { metadata, template, controller, .. } = workload;
            let name = format!("{kind}/{}", metadata.name);
            if let Some(&uid) = owners.get(&(&*metadata.namespace, &*name))
                && metadata.uid.starts_with(&format!("{kind}/"))
            {
                metadata.uid = uid.clone();
            }
            admission.pod(&metadata.namespace, &mut template.spec, warnings);
            if let Controller::Job(job) = controller
                && kueue::holds(metadata, &job.spec)
            {
                job.spec.suspend = !self.options.translator.peers.admit_kueue;
                warnings.extend(job.spec.suspend.then(|| {
                    "suspended Jobs with Kueue's label stay suspended; --admit kueue resumes them".into()
                }));
            }
            match controller {
                Controller::StatefulSet { claims, .. } => {
                    claims.iter_mut().for_each(|claim| admission.claim(claim));
                }
                Controller::Job(job) if job.spec.scheduling.is_none() => {
                    job.spec.scheduling = templates.get(&metadata.key()).map(|&spec| spec.clone());
                }
                _ => {}
            }
        }
    }

    fn settle_rivals(&mut self) {
        let groups = self.objects.iter_mut().filter_map(|stage| match stage {
            Stage::Parsed(parsed) => (&mut **parsed as &mut dyn Any).downcast_mut::<NodeGroup>(),
            Stage::Translated(_) => None,
        });
        let mut by_back_end = FxHashMap::<_, Vec<_>>::default();
        for group in groups {
            if let Some(back_end) = group.back_end() {
                by_back_end.entry(back_end).or_default().push(group);
            }
        }
        for mut groups in by_back_end.into_values() {
            for index in 0..groups.len() {
                groups[index].problem = groups[index].rivalry(groups.iter().map(|it| &**it));
            }
        }
    }

    fn add_daemon_sets(&mut self) {
        let Manifests { workloads, objects, .. } = &mut self.result;
        objects.extend(workloads.iter().filter_map(|workload| {
            let object = Object::DaemonSet(Box::new(workload.daemon_set()?));
            Some(Dated { created: workload.metadata.created(), ..undated(object) })
        }));
    }

    /// Namespace selectors need the namespaces that the input only mentions.
    fn add_namespaces(&mut self) {
        let declared: FxHashSet<&Name> = self
            .seen
            .keys()
            .filter(|(kind, _)| &**kind == "/Namespace")
            .map(|(_, key)| &key.name)
            .collect();
        let mentioned = self.seen.keys().map(|(_, key)| &key.namespace);
        let missing: BTreeSet<&Name> =
            mentioned.filter(|name| !name.is_empty() && !declared.contains(name)).collect();
        self.result.objects.extend(missing.into_iter().map(|name| {
            let labels = [(NAMESPACE_NAME, name.clone())].into_iter().collect();
            undated(Object::Namespace(Namespace { name: name.clone(), labels }))
        }));
    }
}

fn undated(object: Object) -> Dated {
    Dated { created: None, max_duration: None, object }
}
