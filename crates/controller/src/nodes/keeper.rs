//! One task for each group. It alone uses the group's provider, for one look or call at a time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::select;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::sync::{Notify, oneshot};
use tokio::time::sleep;
use tracing::{info, warn};
use windlass_api::crd::node_group::Provider::{Aws, Azure, ExternalGrpc, Gce};
use windlass_api::crd::node_group::{self, NodeGroup, NodeGroupSpec};
use windlass_cloud::{Error, Paced, Provider};
use windlass_core::object::{Fault, InstanceState, Name, Stock};
use windlass_core::{Event, Outcome, ProviderCall};

use super::fenced::Fenced;
use crate::context::Context;
use crate::engine_thread::Input;

/// Between looks while machines are coming or going, and otherwise.
const BUSY_PERIOD: Duration = Duration::from_secs(3);
const QUIET_PERIOD: Duration = Duration::from_secs(30);
/// Clouds ration reads, and a group that is throttled cannot grow either.
const BUSY_CLOUD_PERIOD: Duration = Duration::from_secs(10);
/// However often a watch reports changes, looks are this far apart.
const SHORTEST_PERIOD: Duration = Duration::from_millis(200);
/// Looks at the busy pace after a call, since a provider's lists may not show it at once.
const LOOKS_AFTER_A_CALL: u32 = 3;

type Call = (ProviderCall, oneshot::Sender<Outcome>);

/// The way to each group's keeper.
#[derive(Default)]
pub(crate) struct Keepers(Mutex<HashMap<Name, Post>>);

struct Post {
    uid: Name,
    spec: NodeGroupSpec,
    calls: UnboundedSender<Call>,
    news: Arc<Notify>,
}

impl Keepers {
    pub async fn call(&self, group: &Name, call: &ProviderCall) -> Outcome {
        let (reply, outcome) = oneshot::channel();
        let _ = self.posts().get(group).map(|post| post.calls.send((call.clone(), reply)));
        outcome.await.unwrap_or(Outcome::Uncertain("the group has changed".into()))
    }

    /// Has the keepers of these back ends look now.
    pub(super) fn alert(&self, concerns: impl Fn(&node_group::Provider) -> bool) {
        let posts = self.posts();
        let concerned =
            posts.values().filter(|it| it.spec.provider.as_ref().is_some_and(&concerns));
        concerned.for_each(|post| post.news.notify_one());
    }

    /// The work of a new keeper, unless the group has one for this spec.
    pub(super) fn hire(
        &self,
        context: &Context,
        group: &NodeGroup,
        connect: &dyn Fn() -> Result<Box<dyn Provider>, Error>,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let (name, uid, spec) = (&group.metadata.name, &group.metadata.uid, &group.spec);
        if self.posts().get(name).is_some_and(|post| (&post.uid, &post.spec) == (uid, spec)) {
            return None;
        }
        let fence = context.executor.fence.clone();
        let provider = connect()
            .map(|provider| Paced::new(Box::new(Fenced { provider, fence }), Paced::LIMIT))
            .map_err(Fault::from);
        let ((calls, inbox), news) = (mpsc::unbounded_channel(), Arc::<Notify>::default());
        let post = Post { uid: uid.clone(), spec: spec.clone(), calls, news: news.clone() };
        self.posts().insert(name.clone(), post);
        let (group, context) = (name.clone(), context.clone());
        let busy_period = match spec.provider {
            Some(Gce(_) | Aws(_) | Azure(_) | ExternalGrpc(_)) => BUSY_CLOUD_PERIOD,
            _ => BUSY_PERIOD,
        };
        Some(Keeper { group, context, provider, news, busy_period }.work(inbox))
    }

    /// A call that is under way is finished.
    pub(super) fn dismiss(&self, group: &Name) {
        self.posts().remove(group);
    }

    fn posts(&self) -> MutexGuard<'_, HashMap<Name, Post>> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

struct Keeper {
    group: Name,
    context: Context,
    provider: Result<Paced, Fault>,
    news: Arc<Notify>,
    busy_period: Duration,
}

impl Keeper {
    async fn work(self, mut inbox: UnboundedReceiver<Call>) {
        let (mut told, mut pause, mut hurried_looks) = (None, None, 0);
        loop {
            select! {
                biased;
                // A call does not wait for a look that hangs.
                call = inbox.recv() => {
                    let Some((call, reply)) = call else { return };
                    let _ = reply.send(self.call(&call).await);
                    (pause, hurried_looks) = (None, LOOKS_AFTER_A_CALL);
                }
                stock = self.look_after(pause) => {
                    hurried_looks = u32::saturating_sub(hurried_looks, 1);
                    let is_news = told.as_ref() != Some(&stock);
                    pause = Some(match (&stock, pause) {
                        (Err(_), Some(last)) if !is_news => QUIET_PERIOD.min(last * 2),
                        (Ok(stock), _) if hurried_looks == 0 && is_steady(stock) => QUIET_PERIOD,
                        _ => self.busy_period,
                    });
                    if is_news {
                        self.tell(told.insert(stock).clone()).await;
                    }
                }
            }
        }
    }

    async fn look_after(&self, pause: Option<Duration>) -> Result<Stock, Fault> {
        if let Some(pause) = pause {
            sleep(SHORTEST_PERIOD).await;
            let _ = tokio::time::timeout(pause, self.news.notified()).await;
        }
        self.provider.as_ref().map_err(Fault::clone)?.observe().await
    }

    async fn tell(&self, stock: Result<Stock, Fault>) {
        if let Err(fault) = &stock {
            let topic = format!("cannot read the provider of NodeGroup {}", self.group);
            self.context.server.trouble.warn(topic, &fault.words);
        }
        let stocked = Event::Stocked(self.group.clone(), stock);
        let _ = self.context.engine.send(Input::Events(vec![stocked])).await;
    }

    async fn call(&self, call: &ProviderCall) -> Outcome {
        let outcome = match &self.provider {
            Ok(provider) => provider.call(call).await,
            Err(fault) => Outcome::Failed(fault.clone()),
        };
        let what = match call {
            ProviderCall::Grow(order) => format!("grow by {} to {}", order.count, order.size),
            ProviderCall::Remove(ids) => format!("remove {}", ids.join(", ")),
            ProviderCall::Cancel { size } => format!("give up what is on order beyond {size}"),
        };
        match &outcome {
            Outcome::Failed(Fault { words, .. }) | Outcome::Uncertain(words) => {
                warn!("NodeGroup {} cannot {what}: {words}", self.group);
            }
            _ => info!("NodeGroup {} is to {what}", self.group),
        }
        outcome
    }
}

fn is_steady(stock: &Stock) -> bool {
    stock.instances.len() == stock.size as usize
        && stock.instances.iter().all(|instance| instance.state == InstanceState::Running)
}
