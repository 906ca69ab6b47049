//! What every back end must do, as tests that take a [`Rig`]. [`contract!`] declares them.

use std::time::Duration;

use windlass_core::object::{Fault, FaultKind, InstanceState, Name, Order, Stock};
use windlass_core::{Outcome, ProviderCall};

use crate::{Error, Paced, Provider};

/// The provider's side of one group, which starts empty and may grow to eight.
#[allow(async_fn_in_trait, reason = "only tests use it, each on one thread")]
pub trait Rig {
    /// Shares no memory with an earlier one, as after a restart.
    async fn provider(&self) -> Box<dyn Provider>;
    /// So many of the machines on order start running.
    async fn deliver(&self, count: u32);
    /// The rest of them cannot be had. Returns words that the provider says about it.
    async fn fail(&self, kind: FaultKind) -> String;
    async fn upset_next_write(&self, mishap: Mishap);
    /// How many machines are running or on order, by the provider's own books.
    async fn size(&self) -> u32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It is turned down for coming too fast.
    Throttled,
    /// It takes effect, and the answer does not arrive.
    LostReply,
    /// It takes effect, and the connection stays silent.
    Hung,
}

/// Declares the named tests, or all of them, each with a new rig from the expression.
#[macro_export]
macro_rules! contract {
    ($rig:expr) => {
        $crate::contract!($rig;
            grows_to_the_size_ordered,
            shrinks_by_exactly_the_instances_named,
            gives_back_the_rest_of_a_partial_delivery,
            tells_a_stock_out,
            tells_a_spent_quota,
            tells_a_misconfiguration,
            waits_when_throttled,
            buys_once_when_a_reply_is_lost,
            removes_once_when_a_reply_is_lost,
            buys_once_across_a_restart_in_mid_purchase,
            keeps_an_instance_that_never_joins_until_it_is_named,
        );
    };
    ($rig:expr; $($test:ident),+ $(,)?) => {$(
        #[tokio::test]
        async fn $test() {
            $crate::contract::$test(&$rig).await;
        }
    )+};
}

/// The order that takes a group from `from` machines to `size`.
pub fn order(from: u32, size: u32) -> Order {
    let key = format!("order/{from}-{size}").into();
    Order { key, count: size - from, size, atomic: true, ..Order::default() }
}

fn ids(stock: &Stock, wanted: impl Fn(&InstanceState) -> bool) -> Vec<Name> {
    let instances = stock.instances.iter().filter(|instance| wanted(&instance.state));
    let mut ids: Vec<_> = instances.map(|instance| instance.id.clone()).collect();
    ids.sort();
    ids
}

/// Checks the size against both accounts, and returns the running instances.
async fn expect(rig: &impl Rig, provider: &dyn Provider, size: u32, running: usize) -> Vec<Name> {
    let stock = provider.observe().await.unwrap();
    let ids = ids(&stock, |state| *state == InstanceState::Running);
    assert_eq!((rig.size().await, stock.size, ids.len()), (size, size, running), "{stock:#?}");
    ids
}

async fn delivered(rig: &impl Rig, size: u32, running: u32) -> (Box<dyn Provider>, Vec<Name>) {
    let provider = rig.provider().await;
    provider.grow(&order(0, size)).await.unwrap();
    rig.deliver(running).await;
    let ids = expect(rig, &*provider, size, running as usize).await;
    (provider, ids)
}

/// As the engine does: what has no instance is cancelled, and what has one is named.
async fn give_back(provider: &dyn Provider) {
    provider.cancel(0).await.unwrap();
    let stock = provider.observe().await.unwrap();
    let useless =
        ids(&stock, |it| matches!(it, InstanceState::Creating | InstanceState::Failed(_)));
    provider.remove(&useless).await.unwrap();
}

pub async fn grows_to_the_size_ordered(rig: &impl Rig) {
    let (provider, first) = delivered(rig, 3, 3).await;
    provider.grow(&order(3, 5)).await.unwrap();
    expect(rig, &*provider, 5, 3).await;
    rig.deliver(2).await;
    // An order that comes again late must not shrink the group.
    provider.grow(&order(0, 3)).await.unwrap();
    let all = expect(rig, &*provider, 5, 5).await;
    assert!(first.iter().all(|id| all.contains(id)));
    let stock = provider.observe().await.unwrap();
    assert!(stock.instances.iter().all(|it| it.provider_id.is_some() || it.node.is_some()));
    assert_eq!(stock.fault, None);
}

pub async fn shrinks_by_exactly_the_instances_named(rig: &impl Rig) {
    let (provider, ids) = delivered(rig, 4, 4).await;
    for _ in 0..2 {
        provider.remove(&[ids[1].clone(), "stranger".into(), ids[2].clone()]).await.unwrap();
        assert_eq!(expect(rig, &*provider, 2, 2).await, [ids[0].clone(), ids[3].clone()]);
    }
}

pub async fn gives_back_the_rest_of_a_partial_delivery(rig: &impl Rig) {
    let (provider, ids) = delivered(rig, 5, 2).await;
    rig.fail(FaultKind::StockOut).await;
    give_back(&*provider).await;
    assert_eq!(expect(rig, &*provider, 2, 2).await, ids);
}

async fn tells(rig: &impl Rig, kind: FaultKind) {
    let (provider, _) = delivered(rig, 2, 0).await;
    let words = rig.fail(kind).await;
    let stock = provider.observe().await.unwrap();
    let of_instances = stock.instances.iter().filter_map(|instance| match &instance.state {
        InstanceState::Failed(fault) => Some(fault),
        _ => None,
    });
    let faults: Vec<&Fault> = of_instances.chain(stock.fault.iter().map(|it| &it.1)).collect();
    let is_told = |fault: &&Fault| fault.kind == kind && fault.words.contains(&words);
    assert!(!faults.is_empty() && faults.iter().all(is_told), "{stock:#?}");
    give_back(&*provider).await;
    expect(rig, &*provider, 0, 0).await;
}

pub async fn tells_a_stock_out(rig: &impl Rig) {
    tells(rig, FaultKind::StockOut).await;
}

pub async fn tells_a_spent_quota(rig: &impl Rig) {
    tells(rig, FaultKind::Quota).await;
}

pub async fn tells_a_misconfiguration(rig: &impl Rig) {
    tells(rig, FaultKind::Misconfigured).await;
}

pub async fn waits_when_throttled(rig: &impl Rig) {
    let provider = rig.provider().await;
    rig.upset_next_write(Mishap::Throttled).await;
    let answer = provider.grow(&order(0, 2)).await;
    std::assert_matches!(answer, Err(Error::Throttled { .. }));
    expect(rig, &*provider, 0, 0).await;

    rig.upset_next_write(Mishap::Throttled).await;
    let paced = Paced::new(provider, Paced::LIMIT);
    assert_eq!(paced.call(&ProviderCall::Grow(order(0, 2))).await, Outcome::Done);
    assert_eq!(rig.size().await, 2);
}

pub async fn buys_once_when_a_reply_is_lost(rig: &impl Rig) {
    let provider = rig.provider().await;
    rig.upset_next_write(Mishap::LostReply).await;
    let answer = provider.grow(&order(0, 3)).await;
    std::assert_matches!(answer, Err(Error::Uncertain(_)));
    provider.grow(&order(0, 3)).await.unwrap();
    expect(rig, &*provider, 3, 0).await;
}

pub async fn removes_once_when_a_reply_is_lost(rig: &impl Rig) {
    let (provider, ids) = delivered(rig, 3, 3).await;
    rig.upset_next_write(Mishap::LostReply).await;
    let answer = provider.remove(&ids[..1]).await;
    std::assert_matches!(answer, Err(Error::Uncertain(_)));
    provider.remove(&ids[..1]).await.unwrap();
    assert_eq!(expect(rig, &*provider, 2, 2).await, ids[1..]);
}

pub async fn buys_once_across_a_restart_in_mid_purchase(rig: &impl Rig) {
    let (provider, order) = (rig.provider().await, order(0, 3));
    rig.upset_next_write(Mishap::Hung).await;
    let taken = async {
        while rig.size().await == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        answer = provider.grow(&order) => panic!("a hung call was answered: {answer:?}"),
        () = taken => {}
    }
    rig.deliver(1).await;
    let successor = rig.provider().await;
    successor.grow(&order).await.unwrap();
    expect(rig, &*successor, 3, 1).await;
}

/// To its provider, a machine that never becomes a node looks like any other.
pub async fn keeps_an_instance_that_never_joins_until_it_is_named(rig: &impl Rig) {
    let (provider, ids) = delivered(rig, 1, 1).await;
    provider.cancel(0).await.unwrap();
    assert_eq!(expect(rig, &*provider, 1, 1).await, ids);
    provider.remove(&ids).await.unwrap();
    expect(rig, &*provider, 0, 0).await;
}
