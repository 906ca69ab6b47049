use windlass_core::object::Key;
use windlass_core::{Action, Eviction, Outcome, Reference};

use super::actions::stored;
use super::*;

const FORCED: [Eviction; 3] = [Eviction::Preemption, Eviction::Reclaim, Eviction::Interruption];
const VOLUNTARY: [Eviction; 8] = [
    Eviction::Move,
    Eviction::Release,
    Eviction::Drain,
    Eviction::Resize,
    Eviction::Unhealthy,
    Eviction::Overlap,
    Eviction::Consolidation,
    Eviction::Evacuation,
];

async fn running_pod() -> (Scripted, Reference) {
    let server = Scripted::start().await.unwrap();
    let (pod, _) = stored(&server, &pod("victim", 0).on("n0")).await;
    (server, pod)
}

async fn evict(server: &Scripted, pod: Reference, cause: Eviction) -> Outcome {
    let action = Action::Evict { pod, beneficiary: Key::new("secret", "secret"), cause };
    kube_api(server).await.executor.perform(&action).await
}

/// The writes that removing a pod takes.
async fn writes(cause: Eviction) -> Vec<Request> {
    let (server, pod) = running_pod().await;
    assert_eq!(evict(&server, pod, cause).await, Outcome::Done);
    server.requests(Request::is_write)
}

#[tokio::test]
async fn every_removal_sets_disruption_target_first() {
    for cause in FORCED.into_iter().chain(VOLUNTARY) {
        let condition = &writes(cause).await[0].body["status"]["conditions"][0];
        assert_eq!([&condition["type"], &condition["status"]], ["DisruptionTarget", "True"]);
    }
}

#[tokio::test]
async fn only_preemption_and_a_reclaims_deadline_go_past_the_eviction_api() {
    for cause in FORCED.into_iter().chain(VOLUNTARY) {
        let deletes = writes(cause).await.iter().any(|it| it.is("delete", "pods"));
        assert_eq!(deletes, FORCED.contains(&cause), "{cause:?}");
    }
}

#[tokio::test]
async fn a_removal_spares_a_namesake_that_appears_at_the_last_moment() {
    for cause in [Eviction::Preemption, Eviction::Move] {
        let (server, earlier) = running_pod().await;
        let removes = |it: &Request| it.is_write() && it.resource != "pods/status";
        let (in_flight, namesake) = (server.hold(removes), pod("victim", 0).on("n0"));
        let (outcome, ()) = tokio::join!(evict(&server, earlier, cause), async {
            server.wait_requests(1, removes).await.unwrap();
            server.delete_now(&namesake).await.unwrap();
            server.create([namesake.clone()]).await.unwrap();
            drop(in_flight);
        });
        assert_eq!(outcome, Outcome::Gone);
        assert!(server.get(&namesake).await.unwrap()["metadata"]["deletionTimestamp"].is_null());
    }
}

#[tokio::test]
async fn a_victim_is_not_told_whom_it_makes_room_for() {
    for cause in FORCED.into_iter().chain(VOLUNTARY) {
        let writes = writes(cause).await;
        assert!(writes.iter().any(|it| it.resource == "events"));
        assert!(writes.iter().all(|it| !it.body.to_string().contains("secret")), "{writes:?}");
    }
}
