//! Kueue's quotas are per flavor, and a Cohort's add to its children's. Ours are per resource and
//! GPU model, and a parent's include its children's.

use std::collections::{BTreeMap, BTreeSet};

use windlass_core::object::{MODEL_LABELS, Name, PODS, is_gpu};

use super::FLAVOR;
use crate::Quantity;
use crate::crd::queue::{ResourceShare, Share};
use crate::import::{Imported, Input, Rest, unless_empty};
use crate::manifest::Error;
use crate::wire::{Present, Strings};

wire! {
    pub struct ResourceGroup {
        pub flavors: Vec<FlavorQuotas>,
    }

    pub struct FlavorQuotas {
        pub name: Name,
        pub resources: Vec<ResourceQuota>,
    }

    pub struct ResourceQuota {
        pub name: Name,
        pub nominal_quota: Quantity,
        pub borrowing_limit: Option<Quantity>,
        pub lending_limit: Option<Quantity>,
        #[serde(flatten)]
        pub rest: Rest,
    }

    pub struct Flavor {
        pub spec: FlavorSpec,
    }

    pub struct FlavorSpec {
        pub node_labels: Strings,
        pub tolerations: Vec<Present>,
    }
}

pub(super) struct Flavors {
    /// The GPU model of each flavor that has one.
    models: BTreeMap<Name, Name>,
    known: BTreeSet<Name>,
}

impl Flavors {
    pub fn read(input: &Input, out: &mut Imported) -> Result<Self, Error> {
        let (mut models, mut known) = (BTreeMap::new(), BTreeSet::new());
        for flavor in input.all::<Flavor>(&FLAVOR)? {
            let FlavorSpec { node_labels, tolerations } = &flavor.object.spec;
            let model = MODEL_LABELS.iter().find_map(|key| node_labels.get(key));
            if node_labels.iter().count() > usize::from(model.is_some()) || !tolerations.is_empty()
            {
                out.lose(
                    &flavor.origin,
                    "pods no longer get its node labels and tolerations; they need their own",
                );
            }
            known.insert(flavor.metadata.name.clone());
            models.extend(model.map(|model| (flavor.metadata.name, model.clone())));
        }
        Ok(Self { models, known })
    }

    fn model(&self, resource: &str, flavor: &str) -> Option<&Name> {
        self.models.get(flavor).filter(|_| is_gpu(resource))
    }
}

#[derive(Clone, Copy, Default)]
struct Quota {
    reserved: Quantity,
    nominal: Quantity,
    borrowing: Option<Quantity>,
}

/// By resource and flavor.
#[derive(Default)]
pub(super) struct Quotas(BTreeMap<(Name, Name), Quota>);

impl Quotas {
    pub fn add_child(&mut self, child: &Self) {
        for (key, theirs) in &child.0 {
            let ours = self.0.entry(key.clone()).or_default();
            ours.reserved = ours.reserved + theirs.reserved;
            ours.nominal = ours.nominal + theirs.nominal;
        }
    }

    /// After all children, because a Cohort's limits are on all that is below it.
    pub fn add_own(
        &mut self,
        groups: &[ResourceGroup],
        flavors: &Flavors,
        origin: &str,
        out: &mut Imported,
    ) {
        for group in groups {
            for flavor in group.flavors.iter().filter(|it| !flavors.known.contains(&it.name)) {
                let name = &flavor.name;
                out.lose(
                    origin,
                    format!("ResourceFlavor {name} is not in the input; taking it for any node"),
                );
            }
            if group.flavors.len() > 1 {
                let kept = group.flavors.iter().all(|it| flavors.models.contains_key(&it.name));
                let but = if kept { ", except by GPU model" } else { "" };
                let names: Vec<_> = group.flavors.iter().map(|it| &*it.name).collect();
                out.lose(
                    origin,
                    format!("flavors {} lost their order and were added up{but}", names.join(", ")),
                );
            }
            for (flavor, theirs) in
                group.flavors.iter().flat_map(|f| f.resources.iter().map(move |r| (f, r)))
            {
                out.lose_fields(origin, "spec.resourceGroups.flavors.resources", &theirs.rest);
                if &*theirs.name == PODS {
                    out.lose(origin, "a quota of pods has no counterpart");
                    continue;
                }
                let ours = self.0.entry((theirs.name.clone(), flavor.name.clone())).or_default();
                ours.nominal = ours.nominal + theirs.nominal_quota;
                ours.borrowing = theirs.borrowing_limit;
                if let Some(lent) = theirs.lending_limit {
                    ours.reserved = ours.reserved.max(ours.nominal.saturating_sub(lent));
                }
            }
        }
    }

    /// A ClusterQueue cannot even borrow a flavor that it does not list.
    pub fn bar_other_models(&mut self, flavors: &Flavors) {
        let resources: Vec<_> = self.0.keys().map(|(resource, _)| resource.clone()).collect();
        for resource in resources {
            let mut listed = self.0.keys().filter(|(name, _)| *name == resource);
            if listed.all(|(_, flavor)| flavors.model(&resource, flavor).is_some()) {
                for flavor in flavors.models.keys() {
                    let barred = Quota { borrowing: Some(Quantity::default()), ..Quota::default() };
                    self.0.entry((resource.clone(), flavor.clone())).or_insert(barred);
                }
            }
        }
    }

    /// The root of a tree has nobody to borrow from.
    pub fn shares(
        &self,
        is_root: bool,
        flavors: &Flavors,
    ) -> Option<BTreeMap<String, ResourceShare>> {
        let mut parts = BTreeMap::<_, BTreeMap<_, Vec<Quota>>>::new();
        for ((resource, flavor), quota) in &self.0 {
            let borrowing = if is_root { Some(Quantity::default()) } else { quota.borrowing };
            let of_model =
                parts.entry(resource).or_default().entry(flavors.model(resource, flavor));
            of_model.or_default().push(Quota { borrowing, ..*quota });
        }
        let shares = parts.into_iter().map(|(resource, models)| {
            let Share { reserved, quota, limit } = sum(models.values().flatten());
            let each = models
                .iter()
                .filter_map(|(model, parts)| Some(((*model)?.to_string(), sum(parts))));
            let models = unless_empty(each.collect::<BTreeMap<_, _>>());
            (resource.to_string(), ResourceShare { reserved, quota, limit, models })
        });
        unless_empty(shares.collect::<BTreeMap<_, _>>())
    }
}

fn sum<'a>(parts: impl IntoIterator<Item = &'a Quota>) -> Share {
    let zero = Quantity::default();
    let (mut reserved, mut quota, mut limit) = (zero, zero, Some(zero));
    for part in parts {
        (reserved, quota) = (reserved + part.reserved, quota + part.nominal);
        limit = limit.zip(part.borrowing).map(|(limit, more)| limit + part.nominal + more);
    }
    Share { reserved: Some(reserved).filter(|it| *it > zero), quota: Some(quota), limit }
}
