//! Checkpoints in the stock recommender's format `v3`. What only we keep is in an annotation.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_core::Time;
use windlass_core::object::Name;
use windlass_core::sizing::{Histogram, History, Learned, Pair, Recent, Shortage, StoredHistogram};

use super::{API_VERSION, CHECKPOINT_KIND, KIND, Vpa};
use crate::time_of;
use crate::wire::{Meta, is_object_name};

const FORMAT: &str = "v3";
const RECENT_USE: &str = "windlass.dev/recent-use";

wire! {
    pub struct Checkpoint {
        pub metadata: Meta,
        pub spec: Subject,
        pub status: Contents,
    }

    pub struct Subject {
        pub vpa_object_name: Name,
        pub container_name: Name,
    }

    pub struct Contents {
        pub version: String,
        pub cpu_histogram: Buckets,
        pub memory_histogram: Buckets,
        pub first_sample_start: Option<Timestamp>,
        pub last_sample_start: Option<Timestamp>,
        pub total_samples_count: u64,
    }

    pub struct Buckets {
        pub reference_timestamp: Option<Timestamp>,
        pub bucket_weights: BTreeMap<u16, u32>,
        pub total_weight: f64,
    }
}

#[derive(Default, Serialize, Deserialize)]
struct Annotation {
    /// Another recommender leaves the annotation as it is, but not this count.
    samples: u64,
    slot: i64,
    /// CPU and memory.
    peaks: Vec<(i64, i64)>,
    /// When, in milliseconds, and the bytes.
    shortage: Option<(i64, i64)>,
}

/// The stock recommender's, unless no object can have it.
pub fn checkpoint_name(vpa: &Vpa, container: &str) -> Option<String> {
    Some(format!("{}-{container}", vpa.key.name)).filter(|name| is_object_name(name))
}

impl Checkpoint {
    /// `None` for a format that we do not know.
    pub fn learned(&self, now: Time) -> Option<Learned> {
        let status = Some(&self.status).filter(|it| it.version == FORMAT)?;
        let stored = Pair { cpu: &status.cpu_histogram, memory: &status.memory_histogram };
        let histograms = Pair::from_fn(|resource| {
            let Buckets { reference_timestamp, bucket_weights, total_weight } = stored[resource];
            let reference = reference_timestamp.map_or_default(time_of);
            let stored = StoredHistogram {
                reference,
                buckets: bucket_weights.clone(),
                total: *total_weight,
            };
            Histogram::restore(resource, &stored, now)
        });
        let span =
            status.first_sample_start.map(time_of).zip(status.last_sample_start.map(time_of));
        let samples = status.total_samples_count;
        let ours =
            self.metadata.annotation(RECENT_USE).and_then(|it| serde_json::from_str(it).ok());
        let ours = ours.filter(|it: &Annotation| it.samples == samples).unwrap_or_default();
        let peaks = ours.peaks.into_iter().map(|(cpu, memory)| Pair { cpu, memory }).collect();
        Some(Learned {
            history: History { histograms, span, samples },
            recent: Recent { slot: ours.slot, peaks },
            shortage: ours.shortage.map(|(at, bytes)| Shortage { at: Time(at), bytes }),
        })
    }

    /// The object without a name. It is deleted with its VerticalPodAutoscaler.
    pub fn manifest(vpa: &Vpa, container: &str, learned: &Learned, now: Time) -> Value {
        let Learned { history, recent, shortage } = learned;
        let text = |time: Time| Some(format!("{:.0}", Timestamp::from_millisecond(time.0).ok()?));
        let histogram = |histogram: &Histogram| {
            let StoredHistogram { reference, buckets, total } = histogram.store();
            json!({"referenceTimestamp": text(reference), "bucketWeights": buckets, "totalWeight": total})
        };
        let ours = Annotation {
            samples: history.samples,
            slot: recent.slot,
            peaks: recent.peaks.iter().map(|peak| (peak.cpu, peak.memory)).collect(),
            shortage: shortage.map(|it| (it.at.0, it.bytes)),
        };
        let owner =
            json!({"apiVersion": API_VERSION, "kind": KIND, "name": vpa.key.name, "uid": vpa.uid});
        json!({
            "apiVersion": API_VERSION,
            "kind": CHECKPOINT_KIND,
            "metadata": {
                "annotations": {RECENT_USE: json!(ours).to_string()},
                "ownerReferences": [owner],
            },
            "spec": {"vpaObjectName": vpa.key.name, "containerName": container},
            "status": {
                "version": FORMAT,
                "lastUpdateTime": text(now),
                "cpuHistogram": histogram(&history.histograms.cpu),
                "memoryHistogram": histogram(&history.histograms.memory),
                "firstSampleStart": history.span.and_then(|span| text(span.0)),
                "lastSampleStart": history.span.and_then(|span| text(span.1)),
                "totalSamplesCount": history.samples,
            },
        })
    }
}
