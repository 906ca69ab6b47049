use super::*;

fn is_watching(resource: &'static str) -> impl Fn(&Request) -> bool + Send {
    move |request| request.is("watch", resource)
}

/// Gives a Windlass that holds the Lease time to do what it must not, by its own clock.
async fn let_it_idle(server: &Scripted) -> Result<()> {
    let is_renewal = |request: &Request| request.is("update", "leases");
    server.wait_requests(server.requests(is_renewal).len() + 2, is_renewal).await.map(drop)
}

fn run_elected(server: &Scripted) -> Result<Windlass> {
    Windlass::run_with(BINARY, server, server.kubeconfig(), &["--lease-seconds=6"])
}

#[tokio::test]
async fn nothing_is_written_until_the_last_page_of_the_last_list() -> Result<()> {
    let server = Scripted::start().await?;
    let finished = json!({"status": {"phase": "Succeeded"}});
    let filler = pods("filler", 2001, 0).into_iter().map(|it| it.on("n0").with(finished.clone()));
    server.create([node("n0", 1), node("n1", 1), pod("a-new", 1), pod("a-large", 9)]).await?;
    server.create_unordered(filler.chain([pod("z-running", 1).on("n0")])).await?;
    let pages = server.hold(|it| it.is("list", "pods") && it.query.contains_key("continue"));
    let attachments = server.hold(|it| it.is("list", "volumeattachments"));
    let _windlass = run_elected(&server)?;

    for (listed, hold) in [("nodes", pages), ("pods", attachments)] {
        server.wait_requests(1, is_watching(listed)).await?;
        let_it_idle(&server).await?;
        let writes = server.requests(|it| it.is_write() && it.resource != "leases");
        assert!(writes.is_empty(), "{writes:?}");
        drop(hold);
    }
    assert_eq!(server.wait_bound("a-new", 1).await?, ["n1"]);
    Ok(())
}

#[tokio::test]
async fn after_an_expired_watch_a_new_list_replaces_what_was_known() -> Result<()> {
    let server = Scripted::start().await?;
    let (old_node, old_pod) = (node("a-removed", 4), pod("old", 8).on("n0"));
    server.create([old_node.clone(), node("n0", 8), old_pod.clone(), pod("large", 9)]).await?;
    let _windlass = run(&server)?;
    server.wait_refused("large", 1).await?;
    for resource in ["pods", "nodes"] {
        server.wait_requests(1, is_watching(resource)).await?;
    }

    let (watches, node_list) =
        (server.hold(|it| it.verb == "watch"), server.hold(|it| it.is("list", "nodes")));
    server.delete_now(&old_pod).await?;
    server.delete_now(&old_node).await?;
    server.create([pod("new", 4)]).await?;
    server.expire_watches();
    drop(watches);
    server.wait_requests(2, is_watching("pods")).await?;
    drop(node_list);
    assert_eq!(server.wait_bound("new", 1).await?, ["n0"]);
    Ok(())
}

#[tokio::test]
async fn a_watch_that_cannot_be_opened_at_once_resumes_without_a_new_list() -> Result<()> {
    let server = Scripted::start().await?;
    server.inject(Fault::Refuse(500), 1, |it| it.is("list", "nodes"));
    server.inject(Fault::LoseRequest, 1, is_watching("pods"));
    server.inject(Fault::Refuse(503), 1, is_watching("pods"));
    let _windlass = run(&server)?;
    server.wait_requests(1, is_watching("pods")).await?;
    server.create([node("n0", 1), pod("p", 1)]).await?;
    server.wait_bound("p", 1).await?;
    assert_eq!(server.requests(|it| it.is("list", "pods")).len(), 1);
    Ok(())
}

#[tokio::test]
async fn an_undecodable_object_stops_neither_its_list_nor_its_watch() -> Result<()> {
    let server = Scripted::start().await?;
    let garbled = |name| node(name, 8).spec(json!({"taints": "none"}));
    server.create([garbled("listed"), node("n0", 1), pod("first", 1)]).await?;
    let windlass = run(&server)?;
    assert_eq!(server.wait_bound("first", 1).await?, ["n0"]);
    server.create([garbled("watched"), node("n1", 1), pod("second", 1)]).await?;
    assert_eq!(server.wait_bound("second", 1).await?, ["n1"]);
    assert!(windlass.log().contains("listed is malformed"));
    assert_eq!(server.requests(|it| it.is("list", "nodes")).len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_forbidden_kind_that_appears_later_stops_no_other_work() -> Result<()> {
    let server = Scripted::start().await?;
    server.create([node("n0", 2), pod("before", 1)]).await?;
    let windlass = run(&server)?;
    server.wait_bound("before", 1).await?;
    server.inject(Fault::Refuse(403), usize::MAX, |it| {
        it.api_version == COSCHEDULING && it.verb == "list"
    });
    server.install_crd(COSCHEDULING, "PodGroup").await?;
    windlass.wait_for_log("not allowed to read podgroups").await?;
    server.create([pod("after", 1)]).await?;
    server.wait_bound("after", 1).await?;
    Ok(())
}

#[tokio::test]
async fn an_idle_windlass_asks_only_which_api_groups_exist() -> Result<()> {
    let server = Scripted::start().await?;
    // A version that is served, but lacks one of our kinds, has to be asked too.
    for version in [NATIVE, "scheduling.k8s.io/v1alpha3", "resource.k8s.io/v1"] {
        server.stop_serving(version);
    }
    let windlass = run(&server)?;
    windlass.wait_for_log("scheduling:").await?;
    let is_no_watch = |request: &Request| request.verb != "watch";
    let before = server.requests(is_no_watch).len();
    let later = server.wait_requests(before + 2, is_no_watch).await?.split_off(before);
    assert!(later.iter().all(|request| request.path == "/apis"), "{later:?}");
    Ok(())
}

#[tokio::test]
async fn no_list_may_be_answered_from_a_lagging_cache() -> Result<()> {
    let server = Scripted::start().await?;
    let windlass = run(&server)?;
    windlass.wait_for_log("every list is complete").await?;
    let lists = server.requests(|it| it.verb == "list");
    assert!(lists.len() > 5 && lists.iter().all(|it| !it.query.contains_key("resourceVersion")));
    Ok(())
}
