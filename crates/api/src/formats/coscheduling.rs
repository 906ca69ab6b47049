//! The coscheduling plugin's PodGroup, which Kubeflow's operators also write.

use windlass_core::object::{Group, GroupKind};

use super::{Format, jobset, member};
use crate::keys::COSCHEDULING_GROUP;
use crate::translate::terms::Terms;
use crate::translate::{Problems, group};
use crate::wire::Meta;

pub(super) const FORMAT: Format = Format {
    claim: |pod, _| {
        Some(member(
            GroupKind::Coscheduling,
            pod.label(COSCHEDULING_GROUP)?,
            &jobset::run(pod),
            None,
        ))
    },
    ..Format::SILENT
};

wire! {
    pub struct PodGroup {
        pub metadata: Meta,
        pub spec: Spec,
    }

    pub struct Spec {
        pub min_member: u32,
    }
}

pub fn pod_group(declared: &PodGroup) -> Group {
    let mut problems = Problems::default();
    let terms = Terms::of(&declared.metadata, &mut problems);
    let policy = terms.policy(declared.spec.min_member, Vec::new());
    group(GroupKind::Coscheduling, &declared.metadata, &terms, policy, problems)
}
