//! Demand over time, and the files that traces come from.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use windlass_api::manifest;
use windlass_core::object::Key;

use super::workloads::MOST_PODS_OF_A_WORKLOAD;
use super::{MOST_CUES, Writer};
use crate::Error;
use crate::scenario::{Trace, Traffic};
use crate::trace::{self, Fault, Rows};

const LARGEST_TRACE_MIB: u64 = 256;
const DEFAULT_STEP: Duration = Duration::from_secs(3600);
const SMOOTH_STEP: Duration = Duration::from_secs(60);

pub struct Demand {
    /// In order, each with its time from when the workload appears.
    pub samples: Vec<(Duration, f64)>,
    pub per_replica: f64,
    pub request_time: Duration,
    pub timeout: Duration,
}

impl Demand {
    /// Each change of the replicas that it needs.
    pub(super) fn replicas(&self) -> Vec<(Duration, u32)> {
        let needed =
            |(time, demand): &(Duration, f64)| (*time, (demand / self.per_replica).ceil() as u32);
        let mut changes: Vec<_> = self.samples.iter().map(needed).collect();
        changes.dedup_by_key(|(_, count)| *count);
        changes
    }
}

impl Writer<'_> {
    pub(super) fn demand(&mut self, key: &Key, traffic: &Traffic) -> Result<Demand, Error> {
        let step = traffic.step.map_or(DEFAULT_STEP, |step| step.0);
        let length = self.spec.duration.map(|span| span.0);
        let mut samples = match (&traffic.demand, &traffic.trace) {
            (None, Some(_)) if traffic.smooth => {
                return Err(self.mistake(format!("the trace of {key} cannot be `smooth`")));
            }
            (None, Some(file)) => self.read_trace(file, trace::demand)?,
            (Some(demand), None) if !step.is_zero() && demand.iter().all(|value| *value >= 0.0) => {
                repeated(demand, step, traffic.smooth, length)?
            }
            _ => {
                let choice = "either a `trace`, or `demand` from 0 up with a `step` above 0";
                return Err(self.mistake(format!("the traffic of {key} needs {choice}")));
            }
        };
        samples.retain(|(time, _)| length.is_none_or(|length| *time < length));
        let demand = Demand {
            samples,
            per_replica: traffic.per_replica.unwrap_or(1.0),
            request_time: traffic.request_time.map_or(Duration::from_secs(1), |span| span.0),
            timeout: traffic.timeout.map_or(Duration::from_secs(30), |span| span.0),
        };
        if !demand.per_replica.is_normal() || demand.per_replica < 0.0 {
            return Err(self.mistake(format!("the perReplica of {key} must be above 0")));
        } else if demand.request_time.is_zero() {
            return Err(self.mistake(format!("the requestTime of {key} must be above 0")));
        }
        let most = f64::from(MOST_PODS_OF_A_WORKLOAD);
        if !demand.samples.iter().all(|(_, value)| value / demand.per_replica <= most) {
            return Err(Error::TooLarge { what: "pods of one workload", most: most as usize });
        }
        Ok(demand)
    }

    pub(super) fn read_trace<T>(
        &mut self,
        trace: &Trace,
        parse: fn(&str, &Trace) -> Result<Rows<T>, Fault>,
    ) -> Result<Vec<T>, Error> {
        let scenario = self.document.map_or("", |document| &document.file);
        let path = Path::new(scenario).parent().unwrap_or(Path::new("")).join(&trace.file);
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(&path)
            .and_then(|file| {
                manifest::decoded(file).take(LARGEST_TRACE_MIB << 20).read_to_end(&mut bytes)
            })
            .map_err(|cause| self.mistake(format!("cannot read {name}: {cause}")))?;
        if bytes.len() as u64 == LARGEST_TRACE_MIB << 20 {
            return Err(Error::TooLarge {
                what: "MiB in one trace",
                most: LARGEST_TRACE_MIB as usize,
            });
        }
        let Rows { rows, ignored } = parse(&String::from_utf8_lossy(&bytes), trace)
            .map_err(|fault| manifest::Error::new(&name, Some(fault.line as u64), fault.message))?;
        if !ignored.is_empty() {
            self.script.notes.push(format!("{name}: ignored the columns {ignored:?}"));
        }
        Ok(rows)
    }
}

/// Until `length`, or else once.
fn repeated(
    demand: &[f64],
    step: Duration,
    smooth: bool,
    length: Option<Duration>,
) -> Result<Vec<(Duration, f64)>, Error> {
    let parts = if smooth { step.div_duration_f64(SMOOTH_STEP).ceil() as u32 } else { 1 };
    let steps = length.map_or(demand.len(), |length| length.div_duration_f64(step).ceil() as usize);
    if steps.saturating_mul(parts as usize) > MOST_CUES {
        return Err(Error::TooLarge { what: "samples of demand", most: MOST_CUES });
    }
    let pairs = demand.iter().cycle().zip(demand.iter().cycle().skip(1)).take(steps);
    let samples = (0..).zip(pairs).flat_map(|(index, (from, to))| {
        (0..parts).map(move |part| {
            let rise = (to - from) * f64::from(part) / f64::from(parts);
            (step * index + step * part / parts, from + rise)
        })
    });
    Ok(samples.collect())
}
