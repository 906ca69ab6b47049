//! The simulator against the real thing.

use std::collections::BTreeMap;

use windlass_api::{Translator, manifest};
use windlass_core::{Compute, Scorer};
use windlass_sim::{Scheduler, Script, StockScorer, simulate};

use crate::support::*;

/// The node of each live pod.
type Placements = BTreeMap<String, String>;

fn simulated(scheduler: Scheduler, scenario: Value, objects: &[Object]) -> Result<Placements> {
    let scenario = cluster_object("windlass.dev/v1alpha1", "Scenario", "test").spec(scenario);
    let text: String =
        objects.iter().chain([&scenario]).map(|object| format!("---\n{object}\n")).collect();
    let translator = Translator::new(&[]);
    let options = manifest::Options { namespace: None, translator: translator.clone() };
    let script = Script::new(manifest::read_text("test", &text, &options)?, translator, None)?;
    let placements = simulate(&script, &[scheduler], |_, _| {})?.summary.final_state.placements;
    Ok(placements
        .into_iter()
        .map(|placed| (placed.pod.replace("default/", ""), placed.node))
        .collect())
}

async fn real(cluster: &Cluster) -> Result<Placements> {
    let pods = cluster.pods("").await?;
    let live = pods.iter().filter(|pod| pod.phase() != "Succeeded");
    Ok(live.filter_map(|pod| Some((pod.metadata.name.clone()?, pod.node()?.to_owned()))).collect())
}

#[tokio::test]
async fn the_stock_model_places_pods_where_kube_scheduler_does() -> Result<()> {
    let sizes = [(32, 512), (48, 192), (64, 256), (96, 768), (128, 384), (80, 1024), (40, 320)];
    let compute =
        |cpus: i64, gibibytes: i64| Compute { cpu: cpus * 1000, memory: gibibytes << 30, gpus: 0 };
    let sized = |(index, (cpus, memory))| {
        node(&format!("n{index}"), 64)
            .allocatable("cpu", cpus)
            .allocatable("memory", format!("{memory}Gi"))
    };
    let mut objects: Vec<_> = sizes.into_iter().enumerate().map(sized).collect();
    // kube-scheduler breaks ties at random, so pods that would meet one are left out.
    let mut free = sizes;
    for index in 0..80 {
        let (cpus, memory) = (1 + index * 7 % 6, 2 + index * 37 % 43);
        let cost = |at: usize| {
            let (all, left) = (compute(sizes[at].0, sizes[at].1), compute(free[at].0, free[at].1));
            (StockScorer.cost(&all, &left, &compute(cpus, memory)), at)
        };
        let fitting = (0..sizes.len()).filter(|at| free[*at].0 >= cpus && free[*at].1 >= memory);
        let mut costs: Vec<_> = fitting.map(cost).collect();
        costs.sort_unstable();
        if let [(best, at), (second, _), ..] = costs[..]
            && best < second
        {
            free[at] = (free[at].0 - cpus, free[at].1 - memory);
            let pod = pod(&format!("p{index:02}"), index as u32 % 3);
            objects.push(pod.request("cpu", cpus).request("memory", format!("{memory}Gi")));
        }
    }
    let count = objects.len() - sizes.len();
    assert!(count >= 40, "only {count} pods are free of ties");

    let plane = ControlPlane::start().await?;
    plane.create(objects.iter().take(sizes.len()).cloned()).await?;
    let _scheduler = plane.start_kube_scheduler("windlass")?;
    plane.create(objects.iter().skip(sizes.len()).cloned()).await?;
    plane.wait_bound("p", count).await?;
    let real = real(&plane).await?;
    assert_eq!(simulated(Scheduler::StockModel, json!({}), &objects)?, real);
    assert_ne!(simulated(Scheduler::Windlass, json!({}), &objects)?, real);
    Ok(())
}

#[tokio::test]
async fn a_scenario_ends_with_the_same_placements_as_on_a_real_control_plane() -> Result<()> {
    let racked = |(index, node): (usize, Object)| node.label("rack", index / 3);
    let in_one_rack = |pod: Object| pod.annotation("windlass.dev/topology-key", "rack");
    let mut objects: Vec<_> = nodes(6, 8).into_iter().enumerate().map(racked).collect();
    objects.push(pod("a-bound", 3).on("n1"));
    objects.extend(gang("b-first", 3, 8).into_iter().map(|pod| in_one_rack(pod).runs_for(3.0)));
    objects.extend(gang("c-small", 3, 2));
    objects.extend(pods("d-lone", 3, 4).into_iter().map(|pod| pod.request("cpu", 40)));
    objects.extend(gang("e-second", 3, 8).into_iter().map(in_one_rack));
    objects.extend(gang("f-never", 7, 8));
    let scenario = json!({"workloads": [{"name": "b-first-*", "runtime": "3s"}]});
    let simulated = simulated(Scheduler::Windlass, scenario, &objects)?;
    assert!(simulated.contains_key("e-second-0") && simulated.len() >= 9, "{simulated:?}");

    let plane = ControlPlane::start().await?;
    plane.create(objects).await?;
    let _kubelets = Kubelets::start(&plane);
    let _windlass = run(&plane)?;
    plane.wait_bound("e-second", 3).await?;
    plane.wait_refused("f-never", 7).await?;
    assert_eq!(real(&plane).await?, simulated);
    Ok(())
}
