use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::select;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;
use windlass_api::formats::Peers;
use windlass_core::object::Kind;

use crate::election::Elector;
use crate::fence::Fence;
use crate::server::Server;
use crate::{Connection, Election, Error, Monitor, permissions, term};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controller {
    Scheduler,
    Nodes,
    Replicas,
    Sizing,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub connection: Connection,
    pub controllers: Vec<Controller>,
    /// Pods with one of these as their `schedulerName` are ours.
    pub scheduler_names: Vec<String>,
    pub peers: Peers,
    pub replicas: crate::replicas::ReplicaOptions,
    /// `None` schedules at once, trusting that no other replica does.
    pub election: Option<Election>,
    /// In place of the engine's grace period for gangs below their minimum.
    pub release_after: Option<Duration>,
    /// Also says whether this is a dry run, which needs no `election`.
    pub monitor: Arc<Monitor>,
    pub sizing: crate::Sizing,
}

impl Options {
    pub fn runs(&self, controller: Controller) -> bool {
        self.controllers.contains(&controller)
    }

    /// Without the scheduler the engine stays empty, and only the pod index is fed.
    pub(crate) fn watches(&self, kind: Kind) -> bool {
        self.runs(Controller::Scheduler) && !kind.is_about_node_groups() || kind == Kind::Pod
    }
}

/// Schedules until SIGTERM or SIGINT. Fails only at the start: later trouble is logged and retried.
pub async fn run(options: &Options) -> Result<(), Error> {
    let stop = stop_signal().map_err(Error::Signals)?.shared();
    let server = select! {
        server = start(options) => server?,
        () = stop.clone() => return Ok(()),
    };
    // Every replica serves it, leading or not. It ends when this is dropped.
    let mut webhook = tokio::task::JoinSet::new();
    if let Some(options) = options.sizing.webhook.as_ref().filter(|_| !server.is_read_only) {
        webhook.spawn(crate::sizing::open_webhook(&server, options).await?);
    }
    let Some(election) = &options.election else {
        term::serve(&server, options, &Arc::default(), stop).await;
        return Ok(());
    };
    let mut elector = Elector::new(server.clone(), election);
    loop {
        options.monitor.stand_by(None);
        let deadline = select! {
            biased;
            () = stop.clone() => return Ok(()),
            deadline = elector.acquire(&options.monitor) => deadline?,
        };
        // A fence of its own, so that no write of an earlier term passes it.
        let fence = Arc::new(Fence::default());
        fence.close_at(deadline);
        select! {
            biased;
            () = elector.keep(&fence, deadline) => continue,
            () = term::serve(&server, options, &fence, stop.clone()) => {}
        }
        elector.release(&fence).await;
        return Ok(());
    }
}

async fn start(options: &Options) -> Result<Server, Error> {
    let mut server = options.connection.open().await?;
    permissions::check(&server, options).await?;
    if options.monitor.dry_run {
        server.is_read_only = true;
        info!("dry run: nothing will be written");
    }
    match options.runs(Controller::Scheduler) {
        true => info!(
            "connected to {}, for pods that name {}",
            server.url,
            options.scheduler_names.join(" or ")
        ),
        false => info!("connected to {}, and scheduling no pods", server.url),
    }
    Ok(server)
}

pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
