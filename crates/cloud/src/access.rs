use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;

use crate::Error;
use crate::web::REQUEST_LIMIT;

/// What the process lends to its back ends. It holds credentials, so it has no `Debug`.
#[derive(Clone)]
pub struct Access {
    /// The only source of endpoints and credentials. Nothing is probed for.
    pub environment: Arc<HashMap<String, String>>,
    /// Reads a Kubernetes quantity of the named resource, in the engine's units.
    pub quantity: fn(&str, &str) -> Option<i64>,
    /// Asked just before each write: for how much longer this process may write.
    pub time_to_write: Arc<dyn Fn() -> Duration + Send + Sync>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Read,
    Write,
}

impl Access {
    pub(crate) fn var(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub(crate) fn url(&self, name: &str) -> Result<Option<Url>, Error> {
        let parse = |text| match Url::parse(text) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            _ => Err(Error::misconfigured(format!("{name} is not an http or https URL"))),
        };
        self.var(name).map(parse).transpose()
    }

    /// The variable's URL, else the cloud's own.
    pub(crate) fn endpoint(&self, name: &str, public: &str) -> Result<Url, Error> {
        Ok(self.url(name)?.unwrap_or_else(|| public.parse().expect("a public endpoint is a URL")))
    }

    pub(crate) fn time_limit(&self, effect: Effect) -> Result<Duration, Error> {
        match effect {
            Effect::Read => Ok(REQUEST_LIMIT),
            Effect::Write => match (self.time_to_write)() {
                Duration::ZERO => Err(Error::uncertain("not sent: the Lease has run out")),
                left => Ok(left.min(REQUEST_LIMIT)),
            },
        }
    }
}
