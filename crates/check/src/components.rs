//! The flags of Kubernetes' own components, from static pods, kubeadm and kubelet configuration.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::catalog::{Catalog, Subject, items, words};

pub const API_SERVER: &str = "kube-apiserver";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
pub const SCHEDULER: &str = "kube-scheduler";
pub const KUBELET: &str = "kubelet";
/// Each with its section in kubeadm's ClusterConfiguration.
pub const CONTROL_PLANE: [(&str, &str); 3] = [
    (API_SERVER, "apiServer"),
    (CONTROLLER_MANAGER, "controllerManager"),
    (SCHEDULER, "scheduler"),
];

pub struct Component<'a> {
    pub name: &'static str,
    pub subject: &'a Subject<'a>,
    /// Without their dashes. One that is given twice has both lists.
    flags: Vec<(String, String)>,
    /// It adds to a configuration file, so a gate that it lacks may be there.
    pub is_partial: bool,
}

impl Component<'_> {
    pub fn list(&self, flag: &str) -> impl Iterator<Item = &str> {
        let values = self.flags.iter().filter(move |(name, _)| name == flag);
        values.flat_map(|(_, list)| list.split(',')).map(|item| item.trim_matches([' ', '"', '\'']))
    }

    pub fn gates(&self) -> BTreeMap<&str, bool> {
        let gates = self.list("feature-gates").filter_map(|gate| gate.split_once('='));
        gates
            .map(|(name, value)| {
                (name.trim(), matches!(value.trim(), "1" | "t" | "T" | "true" | "True" | "TRUE"))
            })
            .collect()
    }
}

/// The file of one, which has the same name on every control plane node.
pub fn is_static_pod(subject: &Subject) -> bool {
    subject.kind() == "Pod" && CONTROL_PLANE.iter().any(|(name, _)| *subject.key.name == **name)
}

pub fn find<'a>(catalog: &'a Catalog<'a>) -> Vec<Component<'a>> {
    let mut found = Vec::new();
    for subject in &catalog.subjects {
        let mut add =
            |name, flags, is_partial| found.push(Component { name, subject, flags, is_partial });
        let program = CONTROL_PLANE.iter().find(|(name, _)| subject.key.name.starts_with(name));
        if let Some((name, _)) = program.filter(|_| subject.kind() == "Pod") {
            let value = subject.value();
            let words: Vec<_> = items(&value["spec"]["containers"]).flat_map(words).collect();
            // A snapshot keeps the pod and drops its command.
            if !words.is_empty() {
                add(name, command_flags(&words), false);
            }
        }
        for value in configurations(subject) {
            match value["kind"].as_str().unwrap_or_default() {
                "ClusterConfiguration" => {
                    CONTROL_PLANE.iter().for_each(|(name, part)| {
                        add(name, extra_flags(&value[part]["extraArgs"]), false)
                    });
                }
                "KubeletConfiguration" => {
                    let gates = value["featureGates"].as_object().into_iter().flatten();
                    add(
                        KUBELET,
                        gates
                            .map(|(gate, on)| ("feature-gates".into(), format!("{gate}={on}")))
                            .collect(),
                        false,
                    );
                }
                _ => {
                    add(KUBELET, extra_flags(&value["nodeRegistration"]["kubeletExtraArgs"]), true)
                }
            }
        }
    }
    found
}

/// kubeadm keeps its own in two ConfigMaps.
fn configurations(subject: &Subject) -> Vec<Value> {
    let group = subject.document.api_version.split('/').next();
    let name = &subject.key.name;
    match (subject.kind(), group) {
        (_, Some("kubeadm.k8s.io" | "kubelet.config.k8s.io")) => vec![subject.value()],
        ("ConfigMap", _) if &**name == "kubeadm-config" || name.starts_with("kubelet-config") => {
            let value = subject.value();
            let texts = ["ClusterConfiguration", "kubelet"].map(|key| value["data"][key].as_str());
            texts
                .into_iter()
                .flatten()
                .filter_map(|text| serde_saphyr::from_str(text).ok())
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Both `--flag=value` and `--flag value`.
fn command_flags(words: &[&str]) -> Vec<(String, String)> {
    let flags = words.iter().enumerate().filter_map(|(index, word)| {
        let flag = word.strip_prefix("--")?;
        flag.split_once('=').or_else(|| Some((flag, *words.get(index + 1)?)))
    });
    flags.map(|(name, value)| (name.into(), value.into())).collect()
}

/// A mapping up to kubeadm's v1beta3, and a list since.
fn extra_flags(args: &Value) -> Vec<(String, String)> {
    let mapped =
        args.as_object().into_iter().flatten().map(|(name, value)| (Some(name.as_str()), value));
    let listed = items(args).map(|arg| (arg["name"].as_str(), &arg["value"]));
    mapped
        .chain(listed)
        .filter_map(|(name, value)| Some((name?.into(), value.as_str()?.into())))
        .collect()
}
