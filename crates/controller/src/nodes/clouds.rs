//! Gives the back ends outside the cluster this process's environment.

use std::collections::HashMap;

use serde_json::json;
use windlass_api::crd::node_group::{Aws, Azure, ExternalGrpc, Gce, NodeGroup};
use windlass_api::translate::resources;
use windlass_cloud::{Access, AutoScalingGroup, Error, InstanceGroup, Provider, ScaleSet, Target};

type Connected = Result<Box<dyn Provider>, Error>;

pub(super) fn access() -> Access {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    let environment: HashMap<_, _> = std::env::vars_os().filter_map(text).collect();
    Access { environment: environment.into(), quantity }
}

fn quantity(resource: &str, text: &str) -> Option<i64> {
    let amounts = serde_json::from_value(json!({resource: text})).ok()?;
    Some(resources(&amounts).get(resource))
}

pub(super) fn gce(settings: &Gce, group: &NodeGroup) -> Connected {
    let Gce { project, zone, instance_group: name, resize_requests } = settings.clone();
    let resize_requests = resize_requests.unwrap_or_default();
    let run_duration = group.translate().terms.lifetime;
    Target::Gce(InstanceGroup { project, zone, name, resize_requests, run_duration })
        .connect(&access())
}

pub(super) fn aws(settings: &Aws) -> Connected {
    let Aws { auto_scaling_group: name, region } = settings.clone();
    Target::Aws(AutoScalingGroup { region, name }).connect(&access())
}

pub(super) fn azure(settings: &Azure) -> Connected {
    let Azure { subscription, resource_group, scale_set: name } = settings.clone();
    Target::Azure(ScaleSet { subscription, resource_group, name }).connect(&access())
}

pub(super) fn external_grpc(settings: &ExternalGrpc) -> Connected {
    Target::ExternalGrpc(settings.node_group.clone()).connect(&access())
}
