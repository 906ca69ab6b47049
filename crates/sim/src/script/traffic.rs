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

impl Writer<'_> {
    /// Each change of replicas, from when the workload appears. They follow demand exactly.
    pub(super) fn replicas(
        &mut self,
        key: &Key,
        traffic: &Traffic,
    ) -> Result<Vec<(Duration, u32)>, Error> {
        let per_replica = traffic.per_replica.unwrap_or(1.0);
        let step = traffic.step.map_or(DEFAULT_STEP, |step| step.0);
        let length = self.spec.duration.map(|span| span.0);
        let samples = match (&traffic.demand, &traffic.trace) {
            (None, Some(file)) => self.read_trace(file, trace::demand)?,
            (Some(demand), None) if !step.is_zero() && demand.iter().all(|value| *value >= 0.0) => {
                let count = length
                    .map_or(demand.len(), |length| length.div_duration_f64(step).ceil() as usize);
                if count > MOST_CUES {
                    return Err(Error::TooLarge { what: "samples of demand", most: MOST_CUES });
                }
                (0..)
                    .zip(demand.iter().cycle().take(count))
                    .map(|(index, value)| (step * index, *value))
                    .collect()
            }
            _ => {
                let choice = "either a `trace`, or `demand` from 0 up with a `step` above 0";
                return Err(self.mistake(format!("the traffic of {key} needs {choice}")));
            }
        };
        if !per_replica.is_normal() || per_replica < 0.0 {
            return Err(self.mistake(format!("the perReplica of {key} must be above 0")));
        }
        let within =
            samples.into_iter().filter(|(time, _)| length.is_none_or(|length| *time < length));
        let mut changes: Vec<_> =
            within.map(|(time, demand)| (time, (demand / per_replica).ceil() as u32)).collect();
        changes.dedup_by_key(|(_, count)| *count);
        match changes.iter().any(|(_, count)| *count > MOST_PODS_OF_A_WORKLOAD) {
            true => Err(Error::TooLarge {
                what: "pods of one workload",
                most: MOST_PODS_OF_A_WORKLOAD as usize,
            }),
            false => Ok(changes),
        }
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
