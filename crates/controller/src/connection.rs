use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;
use http::header::USER_AGENT;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

use crate::Error;
use crate::server::Server;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The server also takes our field manager's name from this.
const AGENT: &str = concat!("windlass/", env!("CARGO_PKG_VERSION"));

/// Which cluster to talk to. With neither field: `$KUBECONFIG`, then `~/.kube/config`, then the
/// pod's service account.
#[derive(Clone, Debug, Default)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

impl Connection {
    pub(crate) async fn open(&self) -> Result<Server, Error> {
        let mut config = self.load().await.map_err(|error| self.unusable(error))?;
        // kube would resend after 429, 503 and 504 for minutes, without a look at the Lease.
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // Every request has a deadline of its own.
        config.write_timeout = None;
        // kubectl ignores `HTTPS_PROXY` for a cluster on this machine.
        config.proxy_url.take_if(|_| config.cluster_url.host().is_some_and(is_loopback));
        config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
        let url = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        match Client::try_from(config) {
            Ok(client) => Ok(Server::new(client, url)),
            Err(kube::Error::Auth(cause)) => {
                Err(Error::NoCredentials { url, cause: cause.to_string() })
            }
            Err(other) => Err(self.unusable(other)),
        }
    }

    /// Keeps only the first line, because a parse error goes on to quote the file, tokens and all.
    fn unusable(&self, error: impl ToString) -> Error {
        let file = self.kubeconfig.as_ref().map(|path| path.display().to_string());
        Error::Configuration {
            what: file.unwrap_or_else(|| "the cluster configuration".into()),
            cause: error.to_string().lines().next().unwrap_or_default().into(),
        }
    }

    async fn load(&self) -> Result<Config, Box<dyn std::error::Error>> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        Ok(match (&self.kubeconfig, &self.context) {
            (Some(path), _) => {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?
            }
            (None, Some(_)) => Config::from_kubeconfig(&options).await?,
            (None, None) => Config::infer().await?,
        })
    }
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}
