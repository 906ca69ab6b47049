use std::collections::BTreeMap;

use super::{Found, Imported, Input, NO_STRICT_ORDER, Rest, Source, unless_empty};
use crate::Quantity;
use crate::crd::queue::{QueueSpec, ResourceShare, State};
use crate::manifest::Error;
use crate::wire::Amounts;

pub(super) static QUEUE: Source = Source {
    group: "scheduling.volcano.sh",
    versions: &["v1beta1"],
    name: "Queue",
    plural: "queues",
};

/// It stands for the whole cluster, as the top of our tree does.
const ROOT: &str = "root";

const ADVICE: [&str; 3] = [
    "Volcano: keep its CRDs. For Volcano Jobs, also keep volcano-controllers, volcano-admission \
     and the Volcano Queues, which those two look up.",
    "Volcano: stop volcano-scheduler and give `windlass run` --admit volcano, or Volcano Jobs and \
     the Training Operator will create no pods. If an operator overwrites schedulerName, add \
     --scheduler-name volcano.",
    "Volcano: its scheduler's configuration was not read. These Queues reclaim and preempt, which \
     Volcano by default does not; `reclaim: Never` and `preempt: Never` turn that off.",
];

wire! {
    pub struct Queue {
        pub spec: Spec,
        pub status: Status,
    }

    pub struct Spec {
        pub parent: String,
        pub weight: Option<u32>,
        pub priority: i32,
        pub guarantee: Guarantee,
        pub deserved: Amounts,
        pub capability: Amounts,
        pub reclaimable: Option<bool>,
        pub dequeue_strategy: String,
        #[serde(flatten)]
        pub rest: Rest,
    }

    pub struct Guarantee {
        pub resource: Amounts,
        #[serde(flatten)]
        pub rest: Rest,
    }

    pub struct Status {
        pub state: String,
    }
}

pub(super) fn convert(input: &Input, out: &mut Imported) -> Result<(), Error> {
    let queues = input.all::<Queue>(&QUEUE)?;
    out.advice.extend(ADVICE.iter().filter(|_| !queues.is_empty()));
    for Found { document, metadata, origin, object: Queue { spec, status } } in queues {
        if &*metadata.name == ROOT {
            if !spec.capability.is_empty() {
                out.lose(&origin, "its capability was dropped, with the queue itself");
            }
            continue;
        }
        out.lose_fields(&origin, "spec", &spec.rest);
        out.lose_fields(&origin, "spec.guarantee", &spec.guarantee.rest);
        if spec.dequeue_strategy == "fifo" {
            out.lose(&origin, NO_STRICT_ORDER);
        }
        if spec.reclaimable == Some(false) {
            out.lose(
                &origin,
                "reclaimable: false has no counterpart; what it borrows can be reclaimed",
            );
        }
        let ours = QueueSpec {
            resources: unless_empty(shares(&spec, &origin, out)),
            parent: Some(spec.parent).filter(|parent| !matches!(&**parent, "" | ROOT)),
            weight: spec.weight.filter(|weight| *weight > 1).map(f64::from),
            priority: Some(spec.priority).filter(|priority| *priority != 0),
            state: matches!(&*status.state, "Closed" | "Closing").then_some(State::Hold),
            ..QueueSpec::default()
        };
        out.add_queue(&metadata.name, &origin, document, ours)?;
    }
    Ok(())
}

fn shares(spec: &Spec, origin: &str, out: &mut Imported) -> BTreeMap<String, ResourceShare> {
    let mut shares = BTreeMap::new();
    let lists = [&spec.guarantee.resource, &spec.deserved, &spec.capability];
    for (resource, _) in lists.iter().flat_map(|list| list.iter()) {
        let [reserved, deserved, limit] = lists.map(|list| list.get(resource).copied());
        let capped = |amount: Option<Quantity>| amount.map(|it| it.min(limit.unwrap_or(it)));
        let quota = deserved.max(reserved);
        let share =
            ResourceShare { reserved: capped(reserved), quota: capped(quota), limit, models: None };
        if shares.insert(resource.to_string(), share).is_none() && capped(quota) != quota {
            out.lose(origin, format!("its quota of {resource} was lowered to its capability"));
        }
    }
    shares
}
