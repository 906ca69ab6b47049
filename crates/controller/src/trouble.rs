//! Logs failures that are being retried, without a line for each.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tracing::{debug, info, warn};

use crate::server::Failure;

const QUIET_PERIOD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct TroubleLog {
    topics: Mutex<HashMap<String, Topic>>,
    outage: AtomicBool,
}

struct Topic {
    logged: Instant,
    left_out: u64,
}

impl TroubleLog {
    /// `task` follows "cannot" and names no single object.
    pub fn failed(&self, task: impl Display, failure: &Failure) {
        let topic = match (failure, failure.code()) {
            (Failure::NoAnswer(_), _) => {
                self.outage.store(true, Ordering::Relaxed);
                "cannot reach the API server".into()
            }
            (_, Some(401)) => "the API server rejects our credentials".into(),
            (_, Some(429)) => "the API server is throttling us".into(),
            _ => format!("cannot {task}"),
        };
        self.warn(topic, failure);
    }

    /// Ends an outage, if one was logged.
    pub fn reached_server(&self) {
        if self.outage.swap(false, Ordering::Relaxed) {
            info!("the API server answers again");
        }
    }

    /// Logs each topic at most once per quiet period. Topics must be few.
    pub fn warn(&self, topic: String, detail: impl Display) {
        match self.admit(&topic, Instant::now()) {
            Some(0) => warn!("{topic}: {detail}"),
            Some(left_out) => warn!("{topic}: {detail} (and {left_out} more since the last line)"),
            None => debug!("{topic}: {detail}"),
        }
    }

    /// How many lines were left out before this one, unless it is left out too.
    fn admit(&self, topic: &str, now: Instant) -> Option<u64> {
        let mut topics = self.topics.lock().expect("nothing panics under this lock");
        if let Some(known) = topics.get_mut(topic)
            && now < known.logged + QUIET_PERIOD
        {
            known.left_out += 1;
            return None;
        }
        let earlier = topics.insert(topic.into(), Topic { logged: now, left_out: 0 });
        Some(earlier.map_or(0, |it| it.left_out))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_topic_is_counted_and_hides_no_other() {
        let (log, start) = (TroubleLog::default(), Instant::now());
        assert_eq!(log.admit("bind", start), Some(0));
        assert_eq!(log.admit("bind", start), None);
        assert_eq!(log.admit("bind", start + QUIET_PERIOD / 2), None);
        assert_eq!(log.admit("evict", start), Some(0));
        assert_eq!(log.admit("bind", start + QUIET_PERIOD), Some(2));
    }
}
