//! `windlass check` on a cluster's worth of manifests that have no fault.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use windlass_testbed::objects::*;

use super::{print_heading, usage};

pub fn run() -> Result<()> {
    print_heading("check", &["Objects", "Seconds", "Peak MiB"]);
    for teams in [2_000, 20_000] {
        let mut text = String::new();
        let objects: Vec<_> = (0..teams).flat_map(team).collect();
        for object in &objects {
            let value: Value = serde_json::from_str(&object.to_string())?;
            text += &format!("---\n{}", serde_saphyr::to_string(&value)?);
        }
        let input = tempfile::NamedTempFile::with_suffix(".yaml")?;
        fs::write(&input, text)?;
        let measured = usage::measure([Path::new("check"), input.path()])?;
        println!("| {} | {:.1} | {} |", objects.len(), measured.seconds, measured.peak_mib);
    }
    Ok(())
}

/// A node, a scaled service with its budget, and a gang. All teams share one namespace.
fn team(index: usize) -> [Object; 5] {
    let name = format!("team-{index}");
    let selector = json!({"matchLabels": {"app": name}});
    let probe = json!({"readinessProbe": {"httpGet": {"path": "/", "port": 80}}});
    let replica = pod(&name, 1).label("app", &name).request("cpu", 1).container(probe);
    let target = json!({"type": "Utilization", "averageUtilization": 70});
    let ignored = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    [
        node(&name, 8),
        object("apps/v1", "Deployment", &name)
            .spec(json!({"selector": selector, "template": replica.template()})),
        object("policy/v1", "PodDisruptionBudget", &name)
            .spec(json!({"selector": selector, "maxUnavailable": 1})),
        object("autoscaling/v2", "HorizontalPodAutoscaler", &name).spec(json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
            "maxReplicas": 10,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        })),
        job(&name, 2 + index % 15, pod(&name, 1 << (index % 4)))
            .annotation("windlass.dev/min-count", "all")
            .spec(json!({"podFailurePolicy": {"rules": [ignored]}})),
    ]
}
