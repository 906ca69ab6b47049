use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::object::Key;
use crate::{Reference, Time};

const GIB: i64 = 1 << 30;
/// Times 1.2, and the usual 15%.
const RAISED_FROM_5_GIB: i64 = 7066 << 20;

/// Pods of one container, which are resized in place as soon as that is wished.
struct Bench {
    sizer: Sizer,
    policy: Policy,
    limits: Limits,
    pods: Vec<PodView>,
    now: Time,
}

fn pair(cpu: i64, memory: i64) -> Pair<i64> {
    Pair { cpu, memory }
}

fn burstable(cpu: i64, memory: i64) -> Size {
    Size { requests: pair(cpu, memory), limits: pair(0, memory) }
}

impl Bench {
    fn new(mode: Mode, size: Size) -> Self {
        let now = Time(1_800_000_000_000);
        let pod = |name: &str| PodView {
            pod: Reference { key: Key::new("default", name), uid: name.into() },
            version: "1".into(),
            started: now,
            state: PodState::Ready,
            progress: Progress::Other,
            containers: vec![ContainerView {
                name: "app".into(),
                size,
                applied: size.requests,
                ..ContainerView::default()
            }],
            init_containers: Vec::new(),
        };
        Self {
            sizer: Sizer::new(Rules::Windlass, BTreeMap::new()),
            policy: Policy { mode, ..Policy::default() },
            limits: Limits::default(),
            pods: vec![pod("a"), pod("b")],
            now,
        }
    }

    fn step(&mut self, used: Option<Pair<i64>>) -> Verdict {
        self.now = self.now + MINUTE;
        for pod in &mut self.pods {
            pod.containers[0].sample = used.map(|used| Sample { at: self.now, used });
        }
        let situation = Situation { policy: &self.policy, limits: &self.limits, pods: &self.pods };
        self.sizer.observe(self.now, situation)
    }

    fn run(&mut self, minutes: u32, used: Option<Pair<i64>>) -> Verdict {
        let verdicts = (0..minutes).map(|_| {
            let verdict = self.step(used);
            for Wish { pod, in_place, .. } in &verdict.resizing.wishes {
                let pod = self.pods.iter_mut().find(|it| it.pod == *pod).unwrap();
                for (_, size) in in_place.iter().flat_map(|change| &change.containers) {
                    let size = pod.containers[0].size.with(*size);
                    (pod.containers[0].size, pod.containers[0].applied) = (size, size.requests);
                }
            }
            verdict
        });
        verdicts.fold(None, |_, last| Some(last)).unwrap()
    }

    fn kill(&mut self) {
        self.pods[0].containers[0].killed = Some(OutOfMemory { at: self.now, lived: MINUTE / 6 });
        self.pods[0].state = PodState::Unready;
    }

    fn size(&self) -> Size {
        self.pods[0].containers[0].size
    }
}

fn replacements(verdict: &Verdict) -> usize {
    verdict.resizing.wishes.iter().filter(|wish| wish.replacement.is_some()).count()
}

#[test]
fn the_stock_model_gives_the_figures_that_the_stock_recommender_is_known_for() {
    let mut bench = Bench::new(Mode::Off, burstable(1000, GIB));
    bench.sizer = Sizer::new(Rules::Stock, BTreeMap::new());
    // Half a core is in the bucket that ends at 511m, and the floor of memory is 250 MiB.
    let verdict = bench.run(1441, Some(pair(500, 1 << 20)));
    let bands = verdict.recommendations[0].bands;
    assert_eq!(bands.cpu, Some(Band { lower: 587, target: 588, upper: 1176 }));
    assert_eq!(bands.memory.unwrap().target, 262_144_000);
    assert_eq!(verdict.resizing.wishes, []);
}

#[test]
fn requests_follow_use_closely_while_limits_keep_the_steady_headroom() {
    let mut bench = Bench::new(Mode::InPlaceOrRecreate, burstable(4000, 8 * GIB));
    assert!(!bench.run(350, Some(pair(1000, 2 * GIB))).is_confident);
    assert_eq!(bench.size(), burstable(4000, 8 * GIB));
    let verdict = bench.run(30, Some(pair(1000, 2 * GIB)));
    let Size { requests, limits } = bench.size();
    assert!((1000..1050).contains(&requests.cpu), "{requests:?}");
    assert!((2 * GIB..2 * GIB * 102 / 100).contains(&requests.memory), "{requests:?}");
    assert_eq!(Some(limits.memory), verdict.target("app", Resource::Memory));
    assert!(limits.memory > 2 * GIB * 115 / 100 && verdict.resizing.wishes.is_empty());

    bench.run(1, Some(pair(3000, 2 * GIB)));
    assert!(bench.size().requests.cpu > 3000);
}

#[test]
fn a_guaranteed_pod_stays_guaranteed_at_the_steady_size() {
    let requests = pair(8000, 16 * GIB);
    let mut bench = Bench::new(Mode::InPlace, Size { requests, limits: requests });
    let verdict = bench.run(400, Some(pair(1000, 2 * GIB)));
    assert_eq!(bench.size().limits, bench.size().requests);
    assert_eq!(Some(bench.size().requests.cpu), verdict.target("app", Resource::Cpu));
}

#[test]
fn without_current_metrics_nothing_shrinks() {
    let mut bench = Bench::new(Mode::Off, burstable(8000, 16 * GIB));
    bench.run(800, Some(pair(1000, 2 * GIB)));
    bench.policy.mode = Mode::InPlaceOrRecreate;
    assert_eq!(bench.step(None).resizing.wishes, []);
    assert_eq!(bench.step(Some(pair(1000, 2 * GIB))).resizing.wishes.len(), 2);
}

#[test]
fn a_kill_before_the_first_sample_raises_memory_once() {
    let mut bench = Bench::new(Mode::InPlace, burstable(100, 5 * GIB));
    bench.kill();
    assert!(bench.run(1, None).needs_checkpoint);
    bench.sizer = Sizer::new(Rules::Windlass, bench.sizer.learned.clone());
    assert!(!bench.run(5, None).needs_checkpoint);
    assert_eq!(bench.size(), burstable(100, RAISED_FROM_5_GIB));
}

#[test]
fn kills_at_the_maximum_stop_raising_the_estimate_and_are_reported() {
    let mut bench = Bench::new(Mode::InPlace, burstable(100, 4 * GIB));
    bench.policy.other_containers.max.memory = 5 * GIB;
    let mut last = None;
    for _ in 0..50 {
        bench.kill();
        last = bench.run(3, None).recommendations.pop();
    }
    let Recommendation { uncapped, is_starved, .. } = last.unwrap();
    assert_eq!((bench.size(), uncapped.memory), (burstable(100, 5 * GIB), Some(RAISED_FROM_5_GIB)));
    assert!(is_starved);
}

#[test]
fn each_mode_uses_only_its_own_means() {
    let means = |mode, minutes| {
        let mut bench = Bench::new(mode, burstable(100, GIB));
        let verdicts = (0..minutes).map(|_| bench.step(Some(pair(2000, GIB / 2))));
        let wishes = verdicts.fold(Vec::new(), |_, last| last.resizing.wishes);
        wishes.first().map(|wish| (wish.in_place.is_some(), wish.replacement.is_some()))
    };
    assert_eq!([Mode::Off, Mode::Initial].map(|mode| means(mode, 10)), [None, None]);
    assert_eq!(means(Mode::Recreate, 3), Some((false, true)));
    assert_eq!(means(Mode::InPlace, 10), Some((true, false)));
    assert_eq!(means(Mode::InPlaceOrRecreate, 3), Some((true, false)));
    assert_eq!(means(Mode::InPlaceOrRecreate, 10), Some((true, true)));
}

#[test]
fn evictions_need_enough_ready_replicas_and_the_required_direction() {
    let mut bench = Bench::new(Mode::Recreate, burstable(100, GIB));
    let used = Some(pair(2000, GIB / 2));
    assert_eq!(bench.run(5, used).resizing.evictions, 1);
    bench.pods[1].state = PodState::Pending;
    assert_eq!(bench.step(used).resizing.evictions, 0);
    bench.pods.pop();
    assert_eq!(bench.step(used).resizing.evictions, 0);
    let resources = Pair { cpu: true, memory: false };
    for (grows, expected) in [(true, 1), (false, 0)] {
        bench.policy.eviction_requirements = vec![EvictionRequirement { resources, grows }];
        assert_eq!(replacements(&bench.step(used)), expected);
    }
}

#[test]
fn a_pod_that_is_not_replaced_holds_up_further_evictions() {
    let mut bench = Bench::new(Mode::Recreate, burstable(100, GIB));
    let used = Some(pair(2000, GIB / 2));
    bench.policy.min_replicas = 1;
    bench.run(5, used);
    bench.pods.pop();
    assert_eq!([50, 15].map(|minutes| bench.run(minutes, used).resizing.evictions), [0, 1]);
}

#[test]
fn no_pod_is_evicted_whose_successor_the_quota_would_refuse() {
    let mut bench = Bench::new(Mode::Recreate, burstable(100, GIB));
    for (left, expected) in [(3000, 2), (2000, 0)] {
        bench.limits.quota_left.requests.cpu = left;
        assert_eq!(replacements(&bench.run(5, Some(pair(2000, GIB / 2)))), expected);
    }
}

#[test]
fn what_needs_a_restart_or_another_qos_class_is_not_done_in_place() {
    let mut best_effort = Bench::new(Mode::InPlaceOrRecreate, Size::default());
    let mut restarting = Bench::new(Mode::InPlaceOrRecreate, burstable(4000, GIB));
    restarting.pods.iter_mut().for_each(|pod| pod.containers[0].restarts.memory = true);
    for bench in [&mut best_effort, &mut restarting] {
        let before = bench.size();
        assert_eq!(replacements(&bench.run(30, Some(pair(1000, 3 * GIB)))), 2);
        assert_eq!(bench.size(), before);
    }
}

#[test]
fn a_pinned_resource_is_neither_recommended_nor_changed() {
    let mut bench = Bench::new(Mode::InPlace, burstable(4000, 8 * GIB));
    bench.policy.pin(Resource::Cpu, None);
    let verdict = bench.run(400, Some(pair(1000, GIB)));
    assert_eq!((verdict.target("app", Resource::Cpu), bench.size().requests.cpu), (None, 4000));
    assert!(bench.size().requests.memory < 2 * GIB);
}

#[test]
fn a_stored_histogram_gives_the_same_band_after_months_of_decay() {
    let mut history = History::default();
    let mut peak = Default::default();
    let start = Time(1_800_000_000_000);
    for hour in 0..24 * 250 {
        let used = pair(100 + i64::from(hour % 24) * 50, GIB + (i64::from(hour) << 20));
        history.add(Sample { at: start + HOUR * hour, used }, &mut peak, DAY);
    }
    let now = history.span.unwrap().1;
    let histograms =
        Pair::from_fn(|it| Histogram::restore(it, &history.histograms[it].store(), now));
    let restored = History { histograms, ..history.clone() };
    for resource in Resource::ALL {
        assert_eq!(restored.band(resource), history.band(resource));
    }
    assert!(history.band(Resource::Memory).unwrap().target > 7 * GIB);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn sizes_stay_within_the_policy_and_the_limit_range(
        spells in prop::collection::vec((1..20_000_i64, 1..i64::MAX, 0..40_u32, any::<bool>()), 6),
        scales_limits in any::<bool>(),
    ) {
        let start = Size { requests: pair(1000, 2 * GIB), limits: pair(3000, 3 * GIB) };
        let mut bench = Bench::new(Mode::InPlace, start);
        bench.policy.other_containers = ContainerPolicy {
            min: pair(200, GIB),
            max: pair(8000, 32 * GIB),
            scales_limits,
            peak_interval: Duration::from_secs(7200),
            ..ContainerPolicy::default()
        };
        bench.limits.container.cpu = Range { min: 300, max: 10_000, ratio: 4.0 };
        for (cpu, memory, shift, is_killed) in spells {
            if is_killed {
                bench.kill();
            }
            bench.run(90, Some(pair(cpu, memory >> shift)));
            let size @ Size { requests, limits } = bench.size();
            prop_assert!((300..=8000).contains(&requests.cpu), "{size:?}");
            prop_assert!((GIB..=32 * GIB).contains(&requests.memory), "{size:?}");
            prop_assert!(requests.cpu <= limits.cpu && requests.memory <= limits.memory);
            prop_assert!(limits.cpu <= 10_000.min(4 * requests.cpu) || !scales_limits);
            prop_assert!(scales_limits || limits == start.limits);
        }
    }
}
