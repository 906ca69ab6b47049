//! Runs on each node, and copies its cloud's reclaim notice onto its own Node.

use std::time::Duration;

use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tokio::select;
use tokio::time::{MissedTickBehavior, interval};
use tracing::info;
use windlass_api::keys::{RECLAIM_AT, RECLAIM_RISK};
use windlass_cloud::metadata::{Metadata, Notice};
use windlass_core::object::Key;

use crate::resource::NODES;
use crate::run::stop_signal;
use crate::server::{Failure, REQUEST_TIMEOUT, Server, Verb};
use crate::{Connection, Error};

const PERIOD: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Node {
    metadata: ObjectMeta,
}

/// Until SIGTERM or SIGINT. Fails only at the start.
pub async fn run_node_agent(
    connection: &Connection,
    node: &str,
    metadata: Metadata,
) -> Result<(), Error> {
    let stop = stop_signal().map_err(Error::Signals)?;
    let serve = async {
        let server = connection.open().await?;
        let path = NODES.path(&Key::global(node));
        let read = server.get(&path).await;
        let known = read.map_err(|failure| server.fatal(format!("read Node {node}"), failure))?;
        info!("watching for notices about {node}");
        Agent { server, path, known, metadata }.watch().await
    };
    select! {
        result = serve => result,
        () = stop => Ok(()),
    }
}

struct Agent {
    server: Server,
    path: String,
    /// As of the last write. Thousands of agents must cost the API server nothing while idle.
    known: Node,
    metadata: Metadata,
}

impl Agent {
    async fn watch(mut self) -> Result<(), Error> {
        let mut ticks = interval(PERIOD);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let now = Timestamp::now();
            match self.metadata.notice(now).await {
                Ok(notice) => {
                    if let Err(failure) = self.record(notice, now).await {
                        self.server.trouble.failed("annotate the Node", &failure);
                    }
                }
                Err(error) => {
                    self.server.trouble.warn("cannot read the metadata server".into(), error);
                }
            }
        }
    }

    async fn record(&mut self, notice: Option<Notice>, now: Timestamp) -> Result<(), Failure> {
        let known = |key: &str| Some(&**self.known.metadata.annotations.as_ref()?.get(key)?);
        let changes = changes(notice, known(RECLAIM_AT), known(RECLAIM_RISK).is_some(), now);
        if changes.is_empty() {
            return Ok(());
        }
        let patch = json!({"metadata": {"annotations": changes}});
        let node = self.server.write(Verb::MergePatch, &self.path, &patch, REQUEST_TIMEOUT).await?;
        self.known = serde_json::from_slice(&node)?;
        info!("annotated the Node: {}", patch["metadata"]["annotations"]);
        Ok(())
    }
}

pub(crate) fn annotation(notice: Notice) -> (&'static str, String) {
    match notice {
        Notice::Risk => (RECLAIM_RISK, "true".into()),
        Notice::Reclaim(time) => (RECLAIM_AT, format!("{time:.0}")),
    }
}

/// A machine that was recreated behind the same Node must not inherit its predecessor's notice.
fn changes(
    notice: Option<Notice>,
    reclaim_at: Option<&str>,
    is_at_risk: bool,
    now: Timestamp,
) -> Map<String, Value> {
    let recorded = reclaim_at.and_then(|text| text.parse::<Timestamp>().ok());
    let is_new = |notice: &Notice| match notice {
        Notice::Risk => !is_at_risk,
        // An agent that restarts must not put the deadline off.
        Notice::Reclaim(time) => {
            recorded.is_none_or(|recorded| time.as_second() < recorded.as_second())
        }
    };
    let is_over =
        !matches!(notice, Some(Notice::Reclaim(_))) && recorded.is_some_and(|it| it < now);
    let removed = [(RECLAIM_AT, is_over), (RECLAIM_RISK, is_at_risk && notice.is_none())];
    let removed = removed.into_iter().filter(|it| it.1).map(|(key, _)| (key.into(), Value::Null));
    let added = notice.filter(is_new).map(annotation).map(|(key, text)| (key.into(), text.into()));
    removed.chain(added).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_only_comes_nearer_and_goes_once_it_has_passed_without_a_notice() {
        let [past, now, soon, later] =
            ["00", "10", "20", "30"].map(|second| format!("2027-01-02T12:00:{second}Z"));
        let reclaim = |text: &str| Some(Notice::Reclaim(text.parse().unwrap()));
        for (notice, recorded, is_at_risk, expected) in [
            (reclaim(&soon), None, true, json!({RECLAIM_AT: soon})),
            (reclaim(&soon), Some(&*later), false, json!({RECLAIM_AT: soon})),
            (reclaim(&later), Some(&*soon), false, json!({})),
            (reclaim(&past), Some(&*past), false, json!({})),
            (None, Some(&*soon), false, json!({})),
            (None, Some(&*past), true, json!({RECLAIM_AT: null, RECLAIM_RISK: null})),
            (Some(Notice::Risk), None, false, json!({RECLAIM_RISK: "true"})),
            (Some(Notice::Risk), None, true, json!({})),
        ] {
            let changes = changes(notice, recorded, is_at_risk, now.parse().unwrap());
            assert_eq!(Value::from(changes), expected, "{notice:?} with {recorded:?}");
        }
    }
}
