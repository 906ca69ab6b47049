//! Grove's PodGang: `scheduler.grove.io/v1alpha1`. Each of its pod groups is named after the
//! PodClique that its pods are labelled with.

use windlass_core::object::{Group, GroupKind, Name};

use super::{Format, member, total};
use crate::translate::terms::Terms;
use crate::translate::{Problems, group};
use crate::wire::Meta;

pub const KIND: GroupKind = GroupKind::Foreign("Grove PodGang");

const GANG: &str = "grove.io/podgang";
const CLIQUE: &str = "grove.io/podclique";

pub(super) const FORMAT: Format = Format {
    claim: |pod, _| Some(member(KIND, pod.label(GANG)?, "", pod.label(CLIQUE))),
    ..Format::SILENT
};

wire! {
    pub struct PodGang {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct Spec {
        pub podgroups: Vec<PodGroup>,
        pub topology_constraint: Topology,
        pub topology_constraint_group_configs: Vec<Bundle>,
    }

    pub struct PodGroup {
        pub name: Name,
        pub min_replicas: u32,
        pub topology_constraint: Topology,
    }

    pub struct Bundle {
        pub name: Name,
        pub pod_group_names: Vec<Name>,
        pub topology_constraint: Topology,
    }

    pub struct Topology {
        pub pack_constraint: Pack,
    }

    pub struct Pack {
        pub required: Name,
        pub preferred: Name,
    }
}

pub fn pod_gang(declared: &PodGang) -> Group {
    let PodGang { metadata, spec } = declared;
    let mut problems = Problems::default();
    let terms =
        spec.topology_constraint.terms(&mut problems).or(Terms::of(metadata, &mut problems));
    let mut loose: Vec<_> = (spec.podgroups.iter())
        .map(|it| {
            it.topology_constraint.terms(&mut problems).role(&it.name, it.min_replicas, vec![])
        })
        .collect();
    let mut roles = Vec::new();
    for bundle in &spec.topology_constraint_group_configs {
        let named = &bundle.pod_group_names;
        let below: Vec<_> = loose.extract_if(.., |role| named.contains(&role.name)).collect();
        if !below.is_empty() {
            let terms = bundle.topology_constraint.terms(&mut problems);
            roles.push(terms.role(&bundle.name, total(&below), below));
        }
    }
    roles.append(&mut loose);
    group(KIND, metadata, &terms, terms.policy(total(&roles), roles), problems)
}

impl Topology {
    fn terms(&self, problems: &mut Problems) -> Terms {
        Terms::within(&self.pack_constraint.required, &self.pack_constraint.preferred, problems)
    }
}
