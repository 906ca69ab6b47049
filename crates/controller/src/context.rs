use std::sync::Arc;

use tokio::sync::mpsc::Sender;

use crate::actions::Executor;
use crate::discovery::Discovery;
use crate::engine_thread::Input;
use crate::pod_index::PodIndex;
use crate::server::Server;

/// What a term lends to the loops that run beside its engine. They end with the term.
#[derive(Clone)]
pub(crate) struct Context {
    /// For reads. Writes go through the executor, and so through the fence.
    pub server: Server,
    pub executor: Arc<Executor>,
    pub discovery: Arc<Discovery>,
    pub pods: Arc<PodIndex>,
    pub monitor: Arc<crate::Monitor>,
    pub engine: Sender<Input>,
}
