//! Windlass and the real kube-scheduler agree on whether a lone pod fits.
//!
//! One cluster holds hundreds of small random cases that cannot affect each other. `windlass run`
//! and kube-scheduler each get a copy of it, and what they do is their answer.

mod case;
mod devices;
mod neighbours;
mod nodes;
mod resources;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};
use std::convert::identity;
use std::iter::repeat_with;
use std::process::Command;

use anyhow::{Context, ensure};

use crate::support::*;
use case::{Case, SUBJECT};

/// Adds one kind of constraint, at random, to a case whose pod would fit without it.
type Filter<Draft = Case> = (&'static str, fn(&mut Draft));

struct Suite<Draft: 'static> {
    /// A combined case takes at most one filter from each group.
    groups: &'static [&'static [Filter<Draft>]],
    /// Pairs of filters that no case combines.
    apart: &'static [[&'static str; 2]],
    cases_per_filter: usize,
    combined_cases: usize,
    start: fn(Case) -> Draft,
    finish: fn(Draft) -> Case,
    dra_gates: bool,
}

#[tokio::test]
async fn windlass_and_kube_scheduler_agree_on_whether_a_lone_pod_fits() -> Result<()> {
    let suite = Suite {
        groups: &[
            resources::FILTERS,
            nodes::LABEL_FILTERS,
            nodes::TAINT_FILTERS,
            nodes::OTHER_FILTERS,
            neighbours::AFFINITY_FILTERS,
            neighbours::ANTI_AFFINITY_FILTERS,
            neighbours::SPREAD_FILTERS,
            volumes::FILTERS,
        ],
        apart: &[],
        cases_per_filter: 16,
        combined_cases: 100,
        start: identity,
        finish: identity,
        dra_gates: false,
    };
    suite.run().await
}

#[tokio::test]
async fn windlass_and_kube_scheduler_agree_on_whether_a_pod_gets_its_devices() -> Result<()> {
    devices::SUITE.run().await
}

impl<Draft> Suite<Draft> {
    async fn run(&self) -> Result<()> {
        let (first, rounds) =
            (setting("WINDLASS_ORACLE_SEED", 1)?, setting("WINDLASS_ORACLE_ROUNDS", 1)?);
        let options = Options { dra_gates: self.dra_gates, ..Options::default() };
        let mut seen = BTreeSet::new();
        for seed in first..first + rounds {
            let cases = self.generate(seed);
            let fits =
                compare(&cases, &options).await.with_context(|| format!("with seed {seed}"))?;
            println!("seed {seed}: agreed on {} cases, of which {} fit", cases.len(), fits.len());
            seen.extend(cases.iter().map(|case| (case.filters.clone(), fits.contains(&case.name))));
        }
        for (filter, _) in self.groups.concat() {
            assert!(seen.contains(&(vec![filter], true)), "no case passed {filter:?}");
            assert!(seen.contains(&(vec![filter], false)), "no case was blocked by {filter:?}");
        }
        Ok(())
    }

    fn generate(&self, seed: u64) -> Vec<Case> {
        let mut random = fastrand::Rng::with_seed(seed);
        let alone = self.groups.concat().repeat(self.cases_per_filter);
        let mut recipes: Vec<_> = alone.into_iter().map(|it| vec![it]).collect();
        let combine = || {
            let groups = random.choose_multiple(self.groups, 3);
            groups.iter().map(|group| group[random.usize(..group.len())]).collect::<Vec<_>>()
        };
        let is_allowed = |recipe: &Vec<Filter<Draft>>| {
            let has = |filter: &&str| recipe.iter().any(|(name, _)| name == filter);
            !self.apart.iter().any(|pair| pair.iter().all(has))
        };
        recipes.extend(repeat_with(combine).filter(is_allowed).take(self.combined_cases));
        let build = |(index, recipe): (usize, Vec<Filter<Draft>>)| {
            let mut case = Case::new(format!("c{index}"), random.fork());
            case.filters.extend(recipe.iter().map(|(name, _)| name));
            let mut draft = (self.start)(case);
            recipe.iter().for_each(|(_, apply)| apply(&mut draft));
            (self.finish)(draft)
        };
        recipes.into_iter().enumerate().map(build).collect()
    }
}

/// For each case, what was chosen for its pod or why nothing was.
type Verdicts = BTreeMap<String, Result<String, String>>;

/// Returns the cases whose pods fit.
async fn compare(cases: &[Case], options: &Options) -> Result<BTreeSet<String>> {
    let saved = tempfile::tempdir()?;
    let plane = ControlPlane::start_with(options.clone()).await?;
    // With the DRA gates on, kube-scheduler begins before it knows every device.
    let (early, late): (&[Case], &[Case]) =
        if options.dra_gates { (&[], cases) } else { (cases, &[]) };
    case::create_surroundings(&plane, cases).await?;
    case::create_subjects(&plane, early).await?;
    plane.save(saved.path()).await?;
    let copy = || {
        ControlPlane::start_with(Options { restore: Some(saved.path().into()), ..options.clone() })
    };

    let expected = {
        let plane = copy().await?;
        let scheduler = plane.start_kube_scheduler("windlass")?;
        if options.dra_gates {
            devices::wait_until_known(&plane).await?;
        }
        case::create_subjects(&plane, late).await?;
        // Judging its choices too shows that the checker does not cry wolf.
        let verdicts = outcome(&plane, cases).await;
        verdicts.with_context(|| format!("with kube-scheduler:\n{}", scheduler.log_tail(20)))?
    };
    let plane = copy().await?;
    case::create_subjects(&plane, late).await?;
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
    let waited = until("every case is judged and nothing changes", async || {
        let latest = verdicts(cluster).await?;
        let settled = latest.len() == cases.len() && latest == previous;
        previous = latest;
        Ok(settled.then_some(()))
    })
    .await;
    waited.with_context(|| {
        let unjudged = cases.iter().filter(|case| !previous.contains_key(&case.name));
        let unjudged: Vec<_> = unjudged.map(|case| (&case.name, &case.filters)).collect();
        format!("{} cases are not judged: {unjudged:?}", unjudged.len())
    })?;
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
