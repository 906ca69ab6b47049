//! Recorded use of CPU and memory, replayed through the sizer and through its model of the VPA.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use windlass_core::object::Key;
use windlass_core::sizing::*;
use windlass_core::{Reference, Time};

use super::print_heading;

const CPU_TRACES: [&str; 3] = ["5f5533", "825cc2", "fe7f93"];
/// The traces are shares of a machine, whose size they do not give.
const MACHINE: Pair<i64> = Pair { cpu: 4000, memory: 32 << 30 };
const MINUTES_PER_CPU_SAMPLE: usize = 5;
const WEEK_OF_MINUTES: usize = 7 * 1440;
/// Containers with fewer samples ran for only part of the day.
const WHOLE_DAY: usize = 1400;
const SIX_HOURS_OF_MEMORY_SAMPLES: usize = 380;

struct Trace {
    resource: Resource,
    step: Duration,
    shares: Vec<f64>,
    /// Earlier samples are only learned from.
    scored_from: usize,
}

#[derive(Default)]
struct Score {
    samples: f64,
    days: f64,
    used: f64,
    unused: f64,
    above: f64,
    kills: u32,
    resizes: f64,
}

/// `folder` has the files of Numenta's and Alibaba's traces.
pub fn run(folder: Option<&Path>) -> Result<()> {
    let folder = folder.context("the sizing benchmark needs --traces")?;
    let cpu = CPU_TRACES.iter().map(|name| read_cpu(folder, name)).collect::<Result<Vec<_>>>()?;
    let (tuning, held_out) = read_memory(folder)?;
    let mut sets = vec![("CPU, all three".to_owned(), &cpu[..])];
    sets.extend(CPU_TRACES.iter().map(|name| format!("CPU, {name}")).zip(cpu.chunks(1)));
    sets.push((format!("Memory, {} containers", held_out.len()), &held_out));
    sets.push((format!("Memory, {} used for tuning", tuning.len()), &tuning));
    print_heading(
        "sizing: resized in place",
        &[
            "Traces",
            "Sizer",
            "Unused, % of use",
            "Of the model's",
            "Time above request, %",
            "OOMs",
            "Resizes a day",
        ],
    );
    for (title, traces) in sets {
        let [stock, ours] = [Rules::Stock, Rules::Windlass].map(|rules| {
            let mut score = Score::default();
            traces.iter().for_each(|trace| replay(trace, rules, &mut score));
            score
        });
        for (sizer, score) in [("VPA (model)", &stock), ("Windlass", &ours)] {
            println!(
                "| {title} | {sizer} | {:.1} | {:.2} | {:.3} | {} | {:.1} |",
                100.0 * score.unused / score.used,
                score.unused / stock.unused,
                100.0 * score.above / score.samples,
                score.kills,
                score.resizes / score.days,
            );
        }
    }
    Ok(())
}

/// One long-running pod, whose memory limit starts out equal to its request. When scoring starts,
/// it is given the size of a new pod. A resize takes effect by the next sample.
fn replay(trace: &Trace, rules: Rules, score: &mut Score) {
    let Trace { resource, step, .. } = *trace;
    let mut sizer = Sizer::new(rules, BTreeMap::new());
    let mut policy = Policy { mode: Mode::InPlace, ..Policy::default() };
    policy.other_containers.controlled = Pair::from_fn(|it| it == resource);
    let limits = Limits::default();
    let size = Size { requests: MACHINE, limits: Pair { cpu: 0, ..MACHINE } };
    let mut pods = [PodView {
        pod: Reference { key: Key::default(), uid: "pod".into() },
        version: "1".into(),
        started: Time::default(),
        state: PodState::Ready,
        progress: Progress::Other,
        containers: vec![ContainerView { size, applied: MACHINE, ..ContainerView::default() }],
        init_containers: Vec::new(),
    }];
    let mut now = Time::default() + Duration::from_secs(86_400);
    for (index, share) in trace.shares.iter().enumerate() {
        now = now + step;
        let container = &mut pods[0].containers[0];
        let mut used = Pair::default();
        used[resource] = (share * MACHINE[resource] as f64) as i64;
        if index >= trace.scored_from {
            let request = container.size.requests[resource];
            score.samples += 1.0;
            score.days += step.as_secs_f64() / 86_400.0;
            score.used += used[resource] as f64;
            score.unused += (request - used[resource]).max(0) as f64;
            score.above += f64::from(used[resource] > request);
            if used.memory > container.size.limits.memory {
                score.kills += 1;
                container.killed = Some(OutOfMemory { at: now, lived: Duration::MAX });
            }
        }
        container.sample = Some(Sample { at: now, used });
        let verdict =
            sizer.observe(now, Situation { policy: &policy, limits: &limits, pods: &pods });
        let target = |name: &str, resource| verdict.target(name, resource);
        let as_new = policy.admit(&pods[0], target, true, &limits);
        let wished = verdict.resizing.wishes.first().and_then(|wish| wish.in_place.as_ref());
        let container = &mut pods[0].containers[0];
        if let Some(sizes) = as_new.filter(|_| index + 1 == trace.scored_from) {
            container.size = sizes[0];
        } else if let Some(change) = wished.filter(|_| index >= trace.scored_from) {
            container.size = container.size.with(change.containers[0].1);
            score.resizes += 1.0;
        }
        container.applied = container.size.requests;
    }
}

fn read_cpu(folder: &Path, name: &str) -> Result<Trace> {
    let path = folder.join(format!("ec2_cpu_utilization_{name}.csv"));
    let reader = csv::Reader::from_path(&path).with_context(|| path.display().to_string())?;
    let mut shares = Vec::new();
    for row in reader.into_deserialize::<(String, f64)>() {
        shares.extend([row?.1 / 100.0; MINUTES_PER_CPU_SAMPLE]);
    }
    let step = Duration::from_secs(60);
    Ok(Trace { resource: Resource::Cpu, step, shares, scored_from: WEEK_OF_MINUTES })
}

/// Every second container, and the others.
fn read_memory(folder: &Path) -> Result<(Vec<Trace>, Vec<Trace>)> {
    let archive = folder.join("pod_memory_util_anon.tar.gz");
    let unpacked = Command::new("tar").arg("-xzOf").arg(&archive).output()?;
    ensure!(unpacked.status.success(), "cannot unpack {}", archive.display());
    let mut containers: BTreeMap<String, BTreeMap<i64, f64>> = BTreeMap::new();
    for row in csv::Reader::from_reader(&*unpacked.stdout).deserialize() {
        let (share, second, container): (f64, f64, String) = row?;
        containers.entry(container).or_default().insert(second as i64, share);
    }
    let mut halves = [Vec::new(), Vec::new()];
    for (index, samples) in containers.into_values().filter(|it| it.len() > WHOLE_DAY).enumerate() {
        halves[index % 2].push(Trace {
            resource: Resource::Memory,
            step: Duration::from_secs(57),
            shares: samples.into_values().collect(),
            scored_from: SIX_HOURS_OF_MEMORY_SAMPLES,
        });
    }
    Ok(halves.into())
}
