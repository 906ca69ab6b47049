//! Windlass and the real kube-scheduler agree on whether a lone pod fits.
//!
//! One cluster holds hundreds of small random cases that cannot affect each other. `windlass run`
//! and kube-scheduler each get a copy of it, and what they do is their answer.

mod case;
mod neighbours;
mod nodes;
mod resources;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::process::Command;

use anyhow::{Context, ensure};

use crate::support::*;
use case::{Case, SUBJECT};

/// Adds one kind of constraint, at random, to a case whose pod would fit without it.
type Filter = (&'static str, fn(&mut Case));

/// A combined case takes at most one filter from each group.
const GROUPS: [&[Filter]; 8] = [
    resources::FILTERS,
    nodes::LABEL_FILTERS,
    nodes::TAINT_FILTERS,
    nodes::OTHER_FILTERS,
    neighbours::AFFINITY_FILTERS,
    neighbours::ANTI_AFFINITY_FILTERS,
    neighbours::SPREAD_FILTERS,
    volumes::FILTERS,
];
const CASES_PER_FILTER: usize = 16;
const COMBINED_CASES: usize = 100;

#[tokio::test]
async fn windlass_and_kube_scheduler_agree_on_whether_a_lone_pod_fits() -> Result<()> {
    let setting = |name, default| env::var(name).map_or(Ok(default), |text| text.parse::<u64>());
    let (first, rounds) =
        (setting("WINDLASS_ORACLE_SEED", 1)?, setting("WINDLASS_ORACLE_ROUNDS", 1)?);
    let mut seen = BTreeSet::new();
    for seed in first..first + rounds {
        let cases = generate(seed);
        let fits = compare(&cases).await.with_context(|| format!("with seed {seed}"))?;
        println!("seed {seed}: agreed on {} cases, of which {} fit", cases.len(), fits.len());
        seen.extend(cases.iter().map(|case| (case.filters.clone(), fits.contains(&case.name))));
    }
    for (filter, _) in GROUPS.concat() {
        assert!(seen.contains(&(vec![filter], true)), "no case passed {filter:?}");
        assert!(seen.contains(&(vec![filter], false)), "no case was blocked by {filter:?}");
    }
    Ok(())
}

fn generate(seed: u64) -> Vec<Case> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut recipes: Vec<_> =
        GROUPS.concat().repeat(CASES_PER_FILTER).into_iter().map(|it| vec![it]).collect();
    for _ in 0..COMBINED_CASES {
        let groups = random.choose_multiple(GROUPS, 3);
        recipes.push(groups.iter().map(|group| group[random.usize(..group.len())]).collect());
    }
    let build = |(index, recipe): (usize, Vec<Filter>)| {
        let mut case = Case::new(format!("c{index}"), random.fork());
        for (name, apply) in recipe {
            case.filters.push(name);
            apply(&mut case);
        }
        case
    };
    recipes.into_iter().enumerate().map(build).collect()
}

/// For each case, what was chosen for its pod or why nothing was.
type Verdicts = BTreeMap<String, Result<String, String>>;

/// Returns the cases whose pods fit.
async fn compare(cases: &[Case]) -> Result<BTreeSet<String>> {
    let saved = tempfile::tempdir()?;
    let plane = ControlPlane::start().await?;
    case::create(&plane, cases).await?;
    plane.save(saved.path()).await?;
    let copy = || {
        ControlPlane::start_with(Options {
            restore: Some(saved.path().into()),
            ..Options::default()
        })
    };

    let expected = {
        let plane = copy().await?;
        let _scheduler = plane.start_kube_scheduler("windlass")?;
        // Judging its choices too shows that the checker does not cry wolf.
        outcome(&plane, cases).await.context("with kube-scheduler")?
    };
    let plane = copy().await?;
    ensure_agreement(cases, &plan(&plane)?, &expected).context("with windlass plan")?;
    let _windlass = run(&plane)?;
    ensure_agreement(cases, &outcome(&plane, cases).await?, &expected)
        .context("with windlass run")?;
    Ok(expected.into_iter().filter(|(_, verdict)| verdict.is_ok()).map(|(case, _)| case).collect())
}

fn ensure_agreement(cases: &[Case], ours: &Verdicts, theirs: &Verdicts) -> Result<()> {
    let mut report = String::new();
    for case @ Case { name, filters, .. } in cases {
        let (ours, theirs) = (ours.get(name), &theirs[name]);
        if ours.is_some_and(Result::is_ok) != theirs.is_ok() {
            println!("\n{case}");
            report += &format!("\n{name} {filters:?}\n  ours: {ours:?}\n  theirs: {theirs:?}");
        }
    }
    ensure!(report.is_empty(), "Windlass and kube-scheduler disagree:{report}");
    Ok(())
}

fn plan(cluster: &Cluster) -> Result<Verdicts> {
    let mut command = Command::new(BINARY);
    let output =
        command.args(["plan", "-o", "json", "--kubeconfig"]).arg(cluster.kubeconfig()).output()?;
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let plan: Value = serde_json::from_slice(&output.stdout)?;
    let case = |item: &Value| text(&item["pod"]).replace(&format!("/{SUBJECT}"), "");
    let placed = items(&plan["placements"]).map(|item| (case(item), Ok(text(&item["node"]))));
    let pending = items(&plan["pending"]).map(|item| (case(item), Err(text(&item["message"]))));
    Ok(placed.chain(pending).collect())
}

/// Waits until a running scheduler has judged every case, and checks the nodes that it chose.
async fn outcome(cluster: &Cluster, cases: &[Case]) -> Result<Verdicts> {
    let mut previous = Verdicts::new();
    until("every case is judged and nothing changes", async || {
        let latest = verdicts(cluster).await?;
        let settled = latest.len() == cases.len() && latest == previous;
        previous = latest;
        Ok(settled.then_some(()))
    })
    .await?;
    checker::check(cluster).await?;
    Ok(previous)
}

async fn verdicts(cluster: &Cluster) -> Result<Verdicts> {
    let subjects =
        cluster.get_path(&format!("/api/v1/pods?fieldSelector=metadata.name={SUBJECT}")).await?;
    let mut verdicts = BTreeMap::new();
    for pod in items(&subjects["items"]) {
        let refusal =
            items(&pod["status"]["conditions"]).find(|condition| condition["status"] == "False");
        let verdict = pod["spec"].get("nodeName").map(|node| Ok(text(node)));
        let verdict = verdict.or(refusal.map(|refusal| Err(text(&refusal["message"]))));
        verdicts.extend(verdict.map(|verdict| (text(&pod["metadata"]["namespace"]), verdict)));
    }
    // No controller completes these two ways of binding a claim, so beginning one means that the
    // pod fits.
    for claim in items(&cluster.get_path("/api/v1/persistentvolumeclaims").await?["items"]) {
        if let Some(node) = claim["metadata"]["annotations"].get(SELECTED_NODE) {
            verdicts.insert(text(&claim["metadata"]["namespace"]), Ok(text(node)));
        }
    }
    for volume in items(&cluster.get_path("/api/v1/persistentvolumes").await?["items"]) {
        if volume["metadata"]["annotations"].get("pv.kubernetes.io/bound-by-controller").is_some() {
            verdicts.insert(
                text(&volume["spec"]["claimRef"]["namespace"]),
                Ok(text(&volume["metadata"]["name"])),
            );
        }
    }
    Ok(verdicts)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
