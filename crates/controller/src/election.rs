//! Leader election by Lease, on monotonic clocks only.
//!
//! The holder writes for two thirds of the Lease's duration, counted from when it *sent* its last
//! successful renewal. A rival takes over once it has *seen* the same record for the whole
//! duration. The third in between lets the holder's last writes land.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tracing::{info, warn};
use windlass_core::object::Key;

use crate::fence::Fence;
use crate::resource::LEASES;
use crate::server::{Failure, Server, Verb, within};
use crate::{Error, Monitor};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Election {
    pub lease: Key,
    pub lease_seconds: u16,
}

pub(crate) struct Elector {
    server: Server,
    key: Key,
    seconds: u16,
    identity: String,
    seen: Option<Sighting>,
}

struct Sighting {
    lease: Lease,
    /// When its `spec` was first seen as it is.
    since: Instant,
}

enum Attempt {
    /// With the time until which we may write.
    Held(Instant),
    HeldBy(String),
}

impl Sighting {
    fn holder(&self) -> Option<&str> {
        self.lease.spec.as_ref()?.holder_identity.as_deref().filter(|it| !it.is_empty())
    }

    /// By the holder's own duration, because its writes go on for that long.
    fn has_expired(&self, default_seconds: u16) -> bool {
        let seconds = self.lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds);
        let seconds = seconds.unwrap_or(default_seconds.into()).unsigned_abs();
        self.since.elapsed() >= Duration::from_secs(seconds.into())
    }
}

impl Elector {
    pub fn new(server: Server, election: &Election) -> Self {
        // The suffix tells a restarted container from its former self.
        let host = hostname::get().unwrap_or_default();
        let identity = format!("{}_{:016x}", host.display(), RandomState::new().hash_one(()));
        let (key, seconds) = (election.lease.clone(), election.lease_seconds);
        Self { server, key, seconds, identity, seen: None }
    }

    /// Waits until we hold the Lease, and returns the time until which we may write.
    pub async fn acquire(&mut self, monitor: &Monitor) -> Result<Instant, Error> {
        let mut announced = None;
        loop {
            match self.attempt(true).await {
                Ok(Attempt::Held(deadline)) => {
                    info!("leading: holding Lease {} as {}", self.key, self.identity);
                    return Ok(deadline);
                }
                Ok(Attempt::HeldBy(holder)) => {
                    if announced.as_ref() != Some(&holder) {
                        info!("standing by: Lease {} is held by {holder}", self.key);
                        monitor.stand_by(Some(&holder));
                    }
                    announced = Some(holder);
                }
                // Its namespace does not exist.
                Err(failure) if failure.code() == Some(404) => {
                    return Err(self.server.fatal(format!("create Lease {}", self.key), failure));
                }
                Err(failure) if failure.code() == Some(409) => {}
                Err(failure) => self.server.trouble.failed("acquire the Lease", &failure),
            }
            // Most of the time that a handover takes.
            sleep(self.retry_period() / 2).await;
        }
    }

    /// Renews the Lease and moves the fence along. Returns, with the fence closed, on losing it.
    pub async fn keep(&mut self, fence: &Fence, mut deadline: Instant) {
        let cause = loop {
            match timeout_at(deadline, self.renew()).await {
                Ok(Attempt::Held(later)) => deadline = later,
                Ok(Attempt::HeldBy(holder)) => break format!("{holder} holds it"),
                Err(_) => break "it could not be renewed in time".into(),
            }
            fence.close_at(deadline);
        };
        fence.close_at(Instant::now());
        warn!("lost Lease {}: {cause}; scheduling has stopped", self.key);
    }

    /// Lets a successor start at once, unless a write of ours could still land.
    pub async fn release(&mut self, fence: &Fence) {
        if !fence.is_settled() {
            return warn!("leaving Lease {} to expire: a write went unanswered", self.key);
        }
        let release = async {
            self.read().await?;
            let Some(mut lease) = self.own_lease() else { return Ok(()) };
            lease.spec.get_or_insert_default().holder_identity = None;
            self.write(lease).await
        };
        match timeout(RELEASE_TIMEOUT, release).await {
            Ok(Ok(())) => info!("released Lease {}", self.key),
            Ok(Err(failure)) => warn!("leaving Lease {} to expire: {failure}", self.key),
            Err(_) => warn!("leaving Lease {} to expire: the API server is silent", self.key),
        }
    }

    async fn renew(&mut self) -> Attempt {
        sleep(self.retry_period() * 2).await;
        let mut read_first = false;
        loop {
            match self.attempt(read_first).await {
                Ok(attempt) => return attempt,
                Err(failure) => self.server.trouble.failed("renew the Lease", &failure),
            }
            read_first = true;
            sleep(self.retry_period()).await;
        }
    }

    async fn attempt(&mut self, read_first: bool) -> Result<Attempt, Failure> {
        if read_first {
            self.read().await?;
        }
        if let Some(seen) = &self.seen
            && let Some(holder) = seen.holder()
            && holder != self.identity
            && !seen.has_expired(self.seconds)
        {
            return Ok(Attempt::HeldBy(holder.into()));
        }
        let now = Some(MicroTime(Timestamp::now()));
        let mut lease = self.own_lease().unwrap_or_else(|| self.taken_over(now.clone()));
        let spec = lease.spec.get_or_insert_default();
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.seconds.into());
        let sent = Instant::now();
        self.write(lease).await?;
        Ok(Attempt::Held(sent + self.duration() * 2 / 3))
    }

    fn own_lease(&self) -> Option<Lease> {
        let seen = self.seen.as_ref().filter(|seen| seen.holder() == Some(&self.identity))?;
        Some(seen.lease.clone())
    }

    fn taken_over(&self, now: Option<MicroTime>) -> Lease {
        let mut lease = self.seen.as_ref().map_or_default(|seen| seen.lease.clone());
        let transitions = lease.spec.and_then(|spec| spec.lease_transitions);
        lease.metadata.name = Some(self.key.name.to_string());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            acquire_time: now,
            lease_transitions: Some(transitions.map_or(0, |count| count.saturating_add(1))),
            ..Default::default()
        });
        lease
    }

    async fn read(&mut self) -> Result<(), Failure> {
        let path = LEASES.path(&self.key);
        let found = within(self.request_timeout(), self.server.find::<Lease>(&path)).await?;
        self.server.trouble.reached_server();
        match (found, &mut self.seen) {
            (Some(lease), Some(seen)) if seen.lease.spec == lease.spec => seen.lease = lease,
            (Some(lease), _) => self.seen = Some(Sighting { lease, since: Instant::now() }),
            // Deleting the Lease does not stop its holder, who may have renewed it just before.
            (None, Some(seen)) if seen.lease.metadata.resource_version.is_some() => {
                seen.lease.metadata = Default::default();
                seen.lease.metadata.name = Some(self.key.name.to_string());
                seen.since = Instant::now();
            }
            (None, _) => {}
        }
        Ok(())
    }

    /// Fails with 409 if the Lease has changed since it was seen.
    async fn write(&mut self, lease: Lease) -> Result<(), Failure> {
        let (verb, path) = match lease.metadata.resource_version {
            Some(_) => (Verb::Update, LEASES.path(&self.key)),
            None => (Verb::Create, LEASES.collection_path(&self.key.namespace)),
        };
        let body = self.server.write(verb, &path, &lease, self.request_timeout()).await?;
        self.seen = Some(Sighting { lease: serde_json::from_slice(&body)?, since: Instant::now() });
        Ok(())
    }

    fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    fn retry_period(&self) -> Duration {
        self.duration() / 15
    }

    /// Short enough that one dead connection leaves time for another try.
    fn request_timeout(&self) -> Duration {
        self.duration() / 3
    }
}
