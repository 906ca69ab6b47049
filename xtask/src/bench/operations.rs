//! How soon a standby takes over, and what the page and the metrics cost.

use std::env;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::time::sleep;
use windlass_testbed::objects::{gang, node, nodes, pod};
use windlass_testbed::{Cluster, ControlPlane, Scripted, Windlass};

use super::{Args, print_heading};

const KILLS: u32 = 3;
const STOPS: u32 = 10;
const LOOKS: u32 = 5;
/// The leader renews its Lease this often.
const RENEWAL: Duration = Duration::from_secs(2);

pub fn start(cluster: &Cluster, args: &[&str]) -> Result<Windlass> {
    let binary = env::current_exe()?.with_file_name("windlass");
    Windlass::run_with(binary, cluster, cluster.windlass_kubeconfig(), args)
}

fn row(what: &str, mut times: Vec<Duration>, unit: Duration) {
    times.sort();
    let [median, longest] =
        [times.len() / 2, times.len() - 1].map(|at| times[at].div_duration_f64(unit));
    println!("| {what} | {} | {median:.1} | {longest:.1} |", times.len());
}

/// From the signal until the standby has bound a pod that was created once the leader had ended.
pub async fn takeover(args: &Args) -> Result<()> {
    let (plane, count) = (ControlPlane::start().await?, args.nodes.unwrap_or(1000));
    plane.create_unordered(nodes(count, 8)).await?;
    print_heading(
        &format!("takeover: {count} nodes"),
        &["Leader", "Rounds", "Median s", "Longest s"],
    );
    let mut leader = start(&plane, &[])?;
    leader.wait_for_log("scheduling:").await?;
    for (what, rounds) in [("killed", KILLS), ("stopped", STOPS)] {
        let mut times = Vec::new();
        for round in 0..rounds {
            let standby = start(&plane, &[])?;
            standby.wait_for_log("standing by").await?;
            // At a different point between two renewals each time.
            sleep(RENEWAL * round / rounds).await;
            let signalled = Instant::now();
            match what {
                "killed" => leader.kill(),
                _ => drop(leader.terminate().await?),
            }
            let waiting = pod(&format!("{what}-{round}"), 0);
            plane.create([waiting.clone()]).await?;
            while plane.get(&waiting).await?["spec"]["nodeName"].is_null() {
                anyhow::ensure!(signalled.elapsed().as_secs() < 60, "nobody took over");
                sleep(Duration::from_millis(20)).await;
            }
            times.push(signalled.elapsed());
            leader = standby;
        }
        row(what, times, Duration::from_secs(1));
    }
    Ok(())
}

/// On the scripted server, since no request reaches the API server.
pub async fn page(args: &Args) -> Result<()> {
    let (server, count) = (Scripted::start().await?, args.nodes.unwrap_or(5000));
    let racked = (0..count).map(|at| node(&format!("n{at}"), 8).label("rack", at / 20));
    server.create_unordered(racked).await?;
    let running = (0..count / 4).flat_map(|at| {
        gang(&format!("running{at}"), 8, 4)
            .into_iter()
            .enumerate()
            .map(move |(member, it)| it.on(&format!("n{}", at * 4 + member / 2)))
    });
    let waiting = (0..count / 20).flat_map(|at| gang(&format!("waiting{at}"), 8, 4));
    server.create_unordered(running.chain(waiting)).await?;
    let windlass = start(&server, &["--metrics-address=0", "--web-address=0"])?;
    let metrics = windlass.site("probes and metrics").await?;
    metrics.wait_for("/metrics", &[&format!("decision=\"wait\"}} {}", count / 20 * 8)]).await?;
    let engine_time = async || -> Result<Duration> {
        let text = metrics.get("/metrics").await?.1;
        let seconds =
            text.lines().find_map(|it| it.strip_prefix("windlass_engine_busy_seconds_total"));
        Ok(Duration::from_secs_f64(
            seconds.and_then(|it| it.rsplit(' ').next()).unwrap_or_default().parse()?,
        ))
    };
    print_heading(
        &format!("page: {count} nodes"),
        &["What", "Requests", "Median ms", "Longest ms"],
    );
    let (mut pages, mut looks, mut bytes) = (Vec::new(), Vec::new(), 0);
    let (site, mut busy) = (windlass.site("the page").await?, engine_time().await?);
    for _ in 0..LOOKS {
        // Until the last look at the engine has gone stale.
        sleep(Duration::from_millis(2100)).await;
        let asked = Instant::now();
        bytes = site.get("/").await?.1.len();
        pages.push(asked.elapsed());
        let before = std::mem::replace(&mut busy, engine_time().await?);
        looks.push(busy - before);
    }
    row(&format!("The page, of {} kB", bytes / 1000), pages, Duration::from_millis(1));
    row("Of which on the engine's thread", looks, Duration::from_millis(1));
    Ok(())
}
