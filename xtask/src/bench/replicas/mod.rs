//! GPU-hours of the default scaler, against a model of the HPA that is tuned in hindsight.

mod replay;
mod traces;

use anyhow::{Context, Result, ensure};

use super::{Args, print_heading};
use replay::{Outcome, at_equal_service, clairvoyant, hpa, replay, windlass};
use traces::{Form, Trace};

const TRACES: [(&str, &str, Form); 8] = [
    ("Taxi rides", "nyc_taxi.csv", Form::Samples),
    ("Image requests per 30 min", "lora_request_trace.csv", Form::Requests(30)),
    ("Image requests per 10 min", "lora_request_trace.csv", Form::Requests(10)),
    ("LLM requests per minute", "AzureLLMInferenceTrace_conv.csv", Form::Requests(1)),
    ("Recommender instances", "disaggregated_DLRM_trace.csv", Form::Instances),
    ("CPU 825cc2", "ec2_cpu_utilization_825cc2.csv", Form::Samples),
    ("CPU 5f5533", "ec2_cpu_utilization_5f5533.csv", Form::Samples),
    ("CPU fe7f93", "ec2_cpu_utilization_fe7f93.csv", Form::Samples),
];
/// What the HPA may choose from: shares of the trace's peak, and minutes.
const MINIMUMS: [f64; 11] = [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.65, 0.8];
const WINDOWS: [u64; 5] = [0, 5, 15, 30, 60];

pub fn run(args: &Args) -> Result<()> {
    let Some(folder) = &args.traces else {
        ensure!(args.benchmarks.is_empty(), "replicas needs --traces; see docs/benchmarks.md");
        eprintln!("Leaving out replicas, which needs --traces.");
        return Ok(());
    };
    print_heading(
        "replicas: GPU-hours above a clairvoyant scaler's, at 1% of demand unserved",
        &[
            "Trace",
            "Clairvoyant GPU-hours",
            "Tuned HPA model",
            "Windlass",
            "Ratio",
            "HPA with no tolerance",
            "Windlass untuned (unserved)",
            "Replica starts, HPA and Windlass",
        ],
    );
    for (name, file, form) in TRACES {
        let trace = Trace::read(folder, file, form).with_context(|| format!("reading {file}"))?;
        let least = clairvoyant(&trace);
        let above = |outcome: Outcome| (outcome.hours / least - 1.0) * 100.0;
        let unmet = || format!("no target serves enough of {name}");
        let ours = at_equal_service(&trace, windlass).with_context(unmet)?;
        let tuned = tuned_hpa(&trace, 0.1).with_context(unmet)?;
        let eager = tuned_hpa(&trace, 0.0).with_context(unmet)?;
        let untuned = replay(&trace, &windlass(1.0));
        println!(
            "| {name} | {least:.0} | {:.1}% | {:.1}% | {:.2} | {:.1}% | {:.1}% ({:.2}%) | {}, {} |",
            above(tuned),
            above(ours),
            above(ours) / above(tuned),
            above(eager),
            above(untuned),
            untuned.unserved * 100.0,
            tuned.starts,
            ours.starts,
        );
    }
    Ok(())
}

fn tuned_hpa(trace: &Trace, tolerance: f64) -> Option<Outcome> {
    let hours = (trace.demand.len() - trace.learning()) as f64 / 60.0;
    let mut best: Option<Outcome> = None;
    for min in MINIMUMS.map(|share| ((share * trace.peak()) as u32).max(1)) {
        if best.is_some_and(|best| best.hours <= f64::from(min) * hours) {
            break;
        }
        let tried =
            WINDOWS.map(|window| at_equal_service(trace, |it| hpa(it, min, window, tolerance)));
        best = tried.into_iter().chain([best]).flatten().min_by(|a, b| a.hours.total_cmp(&b.hours));
    }
    best
}
