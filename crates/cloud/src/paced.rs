//! What every back end needs around it: a time limit, and patience when throttled.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, sleep_until, timeout_at};
use windlass_core::object::{Fault, Name, Stock};
use windlass_core::{Outcome, ProviderCall};

use crate::{Error, Provider, Reply};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A provider that answers in the engine's terms, and always within its time limit.
pub struct Paced {
    provider: Box<dyn Provider>,
    limit: Duration,
    pause: Mutex<Option<Pause>>,
}

/// Outlasts the call that was throttled, so that the next one does not add to the load.
#[derive(Clone)]
struct Pause {
    until: Instant,
    length: Duration,
    words: Name,
}

impl Paced {
    /// Enough for a slow cloud to page through a large group.
    pub const LIMIT: Duration = Duration::from_secs(60);

    pub fn new(provider: Box<dyn Provider>, limit: Duration) -> Self {
        Self { provider, limit, pause: Mutex::default() }
    }

    pub async fn observe(&self) -> Result<Stock, Fault> {
        Ok(self.persist(|| self.provider.observe()).await?)
    }

    /// The answer is `Done`, `Uncertain` or `Failed`.
    pub async fn call(&self, call: &ProviderCall) -> Outcome {
        let send = || match call {
            ProviderCall::Grow(order) => self.provider.grow(order),
            ProviderCall::Remove(ids) => self.provider.remove(ids),
            ProviderCall::Cancel { size } => self.provider.cancel(*size),
        };
        match self.persist(send).await {
            Ok(()) => Outcome::Done,
            Err(Error::Uncertain(words)) => Outcome::Uncertain(words),
            Err(error) => Outcome::Failed(error.into()),
        }
    }

    async fn persist<'a, T>(&self, send: impl Fn() -> Reply<'a, T>) -> Result<T, Error> {
        let deadline = Instant::now() + self.limit;
        loop {
            let last = self.pause().clone();
            if let Some(Pause { until, words, .. }) = &last {
                if *until >= deadline {
                    return Err(Error::throttled(None, words));
                }
                sleep_until(*until).await;
            }
            let silent = |_| Error::uncertain(format!("no answer within {:?}", self.limit));
            let result = timeout_at(deadline, send()).await.map_err(silent)?;
            let Err(Error::Throttled { delay, words }) = result else {
                self.pause().take_if(|pause| pause.until <= Instant::now());
                return result;
            };
            let doubled = last.map_or(FIRST_PAUSE, |pause| pause.length * 2);
            let length = doubled.max(delay.unwrap_or_default()).min(LONGEST_PAUSE);
            // Groups share a rate limit, and would otherwise all come back together.
            let until = Instant::now() + length.mul_f64(1.0 + fastrand::f64() / 4.0);
            *self.pause() = Some(Pause { until, length, words });
        }
    }

    fn pause(&self) -> MutexGuard<'_, Option<Pause>> {
        self.pause.lock().expect("nothing panics under this lock")
    }
}
