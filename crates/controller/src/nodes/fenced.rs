//! Keeps a provider's calls within the term.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use windlass_cloud::{Error, Provider, Reply};
use windlass_core::object::{Name, Order, Stock};

use crate::fence::Fence;
use crate::server::Failure;

pub(super) struct Fenced {
    pub provider: Box<dyn Provider>,
    pub fence: Arc<Fence>,
}

impl Fenced {
    /// A call is several requests, and the process can stall between any two, so the fence is
    /// checked each time that the call is resumed.
    fn guard<'a>(&'a self, mut call: Reply<'a, ()>) -> Reply<'a, ()> {
        let guarded = poll_fn(move |waker| match self.fence.is_open() {
            true => call.as_mut().poll(waker),
            false => Poll::Ready(Err(Error::uncertain("the Lease has run out"))),
        });
        Box::pin(async {
            // The fence keeps count of writes that may still land.
            let passed = self.fence.pass(|_| async {
                match guarded.await {
                    Err(Error::Uncertain(words)) => Err(Failure::NoAnswer(words.to_string())),
                    certain => Ok(certain),
                }
            });
            passed.await.unwrap_or_else(|failure| Err(Error::uncertain(failure.to_string())))
        })
    }
}

impl Provider for Fenced {
    fn observe(&self) -> Reply<'_, Stock> {
        self.provider.observe()
    }

    fn grow<'a>(&'a self, order: &'a Order) -> Reply<'a, ()> {
        self.guard(self.provider.grow(order))
    }

    fn remove<'a>(&'a self, ids: &'a [Name]) -> Reply<'a, ()> {
        self.guard(self.provider.remove(ids))
    }

    fn cancel(&self, size: u32) -> Reply<'_, ()> {
        self.guard(self.provider.cancel(size))
    }
}
