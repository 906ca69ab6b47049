use std::collections::HashMap;
use std::sync::Arc;

use reqwest::Url;

use crate::Error;

/// What the process lends to its back ends. It holds credentials, so it has no `Debug`.
#[derive(Clone)]
pub struct Access {
    /// The only source of endpoints and credentials. Nothing is probed for.
    pub environment: Arc<HashMap<String, String>>,
    /// Reads a Kubernetes quantity of the named resource, in the engine's units.
    pub quantity: fn(&str, &str) -> Option<i64>,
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
}
