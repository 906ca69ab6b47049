//! One spell of scheduling, from fresh lists to the last write.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::select;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{info, warn};
use windlass_api::{KINDS, Translator};
use windlass_core::{Engine, Event, Settings};

use crate::actions::{Executor, Reporter};
use crate::context::Context;
use crate::discovery::{Discovery, Served};
use crate::engine_thread::{self, Input, Output};
use crate::fence::Fence;
use crate::parting::Parting;
use crate::pod_index::PodIndex;
use crate::server::Server;
use crate::watch::Watcher;
use crate::{Controller, Options, nodes};

/// Well within a pod's default grace period of 30 s.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);

/// Schedules until `stop`, then drains. Dropping the future cancels every watch and write.
/// A panic in the engine or in any task is a panic here.
pub(crate) async fn serve(
    server: &Server,
    options: &Options,
    fence: &Arc<Fence>,
    stop: impl Future<Output = ()>,
) {
    let mut settings = Settings::default();
    settings.repair_grace = options.release_after.or(settings.repair_grace);
    settings.repair_overlaps = !options.monitor.dry_run;
    settings.autoscaling.looks_ahead = options.runs(Controller::Nodes);
    let translator = Translator::new(&options.scheduler_names).with_peers(options.peers.clone());
    let schedules = options.runs(Controller::Scheduler);
    let lists = KINDS
        .iter()
        .filter(|info| schedules && options.watches(info.kind))
        .map(|info| info.kind)
        .chain(nodes::KINDS.into_iter().filter(|_| options.runs(Controller::Nodes)))
        .map(Event::ListStarted)
        .collect();
    let (engine, mut outputs) =
        engine_thread::spawn(Engine::new(settings), lists, options.monitor.clone());
    options.monitor.lead(&engine);
    let served = Arc::new(Served::default());
    let executor = Arc::new(Executor {
        server: server.clone(),
        fence: fence.clone(),
        served: served.clone(),
        translator: translator.clone(),
        reporter: Reporter::new(),
        keepers: Default::default(),
    });
    let discovery = Arc::new(Discovery::new(server));
    let pods = Arc::new(PodIndex::new(server));
    let watcher = Watcher {
        server: server.clone(),
        translator,
        discovery: discovery.clone(),
        served,
        pods: pods.clone(),
        // What is sent on a closed channel is dropped.
        engine: if schedules { engine.clone() } else { mpsc::channel(1).0 },
    };
    let context = Context {
        server: server.clone(),
        executor: executor.clone(),
        discovery,
        pods,
        monitor: options.monitor.clone(),
        engine: engine.clone(),
    };
    let (mut tasks, parting) = (JoinSet::new(), Parting::default());
    for info in KINDS.iter().filter(|info| options.watches(info.kind)) {
        tasks.spawn(watcher.clone().follow(info));
    }
    if options.runs(Controller::Sizing) {
        tasks.spawn(crate::sizing::serve(
            context.clone(),
            options.sizing.clone(),
            schedules,
            parting.last_word(),
        ));
    }
    if options.runs(Controller::Replicas) {
        tasks.spawn(crate::replicas::serve(
            context.clone(),
            options.replicas.clone(),
            parting.last_word(),
        ));
    }
    if options.runs(Controller::Nodes) {
        tasks.spawn(nodes::serve(context.clone(), watcher.clone()));
    }

    let mut drain_expired = pin!(async {
        stop.await;
        info!("stopping: finishing the writes in flight and the gangs being bound");
        parting.begin();
        let _ = engine.send(Input::WindDown).await;
        sleep(DRAIN_LIMIT).await;
    });
    loop {
        select! {
            output = outputs.recv() => match output.expect("the engine has panicked") {
                Output::WoundDown => return parting.end().await,
                Output::Actions(actions) => for (id, action) in actions {
                    let (executor, engine) = (executor.clone(), engine.clone());
                    let monitor = options.monitor.clone();
                    tasks.spawn(async move {
                        let outcome = executor.perform(&action).await;
                        monitor.note_outcome(&action, &outcome);
                        let finished = Event::Finished(id, outcome);
                        let _ = engine.send(Input::Events(vec![finished])).await;
                    });
                },
            },
            Some(ended) = tasks.join_next() => {
                ended.unwrap_or_else(|error| resume_unwind(error.into_panic()));
            }
            () = &mut drain_expired => {
                return warn!("stopped waiting after {DRAIN_LIMIT:?}; a successor finishes the rest");
            }
        }
    }
}
