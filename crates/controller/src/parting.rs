//! A term's last writes: what has been learned since it was last stored. A successor waits
//! for them, so those that do not get their turn are left out.

use std::future::pending;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

/// Last writes start within this time, and have as long again to end.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Parting(watch::Sender<Option<Instant>>);

/// The term waits until each of these has been dropped.
#[derive(Clone)]
pub(crate) struct LastWord(watch::Receiver<Option<Instant>>);

impl Parting {
    pub fn last_word(&self) -> LastWord {
        LastWord(self.0.subscribe())
    }

    pub fn begin(&self) {
        self.0.send_replace(Some(Instant::now() + GRACE));
    }

    pub async fn end(&self) {
        let last_start = self.0.borrow().unwrap_or_else(Instant::now);
        let _ = timeout_at(last_start + GRACE, self.0.closed()).await;
    }
}

impl LastWord {
    /// Waits for the parting, and returns until when a write may start.
    pub async fn due(&mut self) -> Instant {
        match self.0.wait_for(Option::is_some).await.ok().and_then(|until| *until) {
            Some(until) => until,
            None => pending().await,
        }
    }
}
