//! A Lease does not stop its former holder from writing. This does.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

use crate::server::{Failure, REQUEST_TIMEOUT};

/// How long after a write was given up on we still allow for its landing.
const SETTLING_TIME: Duration = Duration::from_secs(5);

/// Every write of a term passes through here. The default never closes.
#[derive(Default)]
pub(crate) struct Fence(Mutex<State>);

#[derive(Default)]
struct State {
    deadline: Option<Instant>,
    /// Includes writes whose tasks were cancelled.
    unanswered: usize,
    doubtful_until: Option<Instant>,
}

impl Fence {
    pub fn close_at(&self, deadline: Instant) {
        self.state().deadline = Some(deadline);
    }

    pub fn is_open(&self) -> bool {
        self.state().deadline.is_none_or(|deadline| Instant::now() < deadline)
    }

    /// Starts `write` only before the deadline, with a timeout that ends no later.
    pub async fn pass<T, F>(&self, write: impl FnOnce(Duration) -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let now = Instant::now();
        let left = self.state().deadline.map_or(REQUEST_TIMEOUT, |deadline| deadline - now);
        if left.is_zero() {
            return Err(Failure::NotSent("the Lease has run out".into()));
        }
        let timeout = left.min(REQUEST_TIMEOUT);
        self.state().unanswered += 1;
        let result = write(timeout).await;
        let mut state = self.state();
        state.unanswered -= 1;
        if result.as_ref().is_err_and(Failure::is_ambiguous) {
            state.doubtful_until = state.doubtful_until.max(Some(now + timeout + SETTLING_TIME));
        }
        result
    }

    /// No write can still land, so a successor may start at once.
    pub fn is_settled(&self) -> bool {
        let state = self.state();
        state.unanswered == 0 && state.doubtful_until.is_none_or(|it| it <= Instant::now())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("nothing panics under this lock")
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::future::{pending, ready};

    use super::*;

    #[tokio::test]
    async fn a_write_times_out_by_the_deadline_and_none_starts_after_it() {
        let fence = Fence::default();
        let left = REQUEST_TIMEOUT - Duration::from_secs(1);
        fence.close_at(Instant::now() + left);
        assert!(fence.pass(|timeout| ready(Ok(timeout))).await.unwrap() <= left);
        fence.close_at(Instant::now());
        std::assert_matches!(fence.pass(|_| ready(Ok(()))).await, Err(Failure::NotSent(_)));
        assert!(fence.is_settled());
    }

    #[tokio::test]
    async fn a_lost_or_cancelled_write_leaves_the_term_unsettled() {
        let lost = Fence::default();
        let _ = lost.pass(|_| ready(Err::<(), _>(Failure::NoAnswer("reset".into())))).await;
        assert!(!lost.is_settled());
        let cancelled = Fence::default();
        assert!(cancelled.pass(|_| pending::<Result<(), _>>()).now_or_never().is_none());
        assert!(!cancelled.is_settled());
    }
}
