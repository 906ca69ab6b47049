use std::ops::Add;
use std::time::Duration;

/// Milliseconds since the Unix epoch, real or simulated. A driver never moves it backwards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }
}

/// 100 ms after the first failure, doubling up to 30 s.
pub(crate) fn backoff(failures: u32) -> Duration {
    Duration::from_millis(50 << failures.min(10)).min(Duration::from_secs(30))
}
