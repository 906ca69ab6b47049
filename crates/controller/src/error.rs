use std::fmt::Write;

use crate::permissions::Permission;

/// Why the controller cannot start or go on. Each displays as a whole message for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot load {what}: {cause}")]
    Configuration { what: String, cause: String },
    #[error("cannot reach the API server at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("cannot get credentials for the API server at {url}: {cause}")]
    NoCredentials { url: String, cause: String },
    #[error("the API server at {url} rejected the credentials (401): they are wrong or expired")]
    Unauthorized { url: String },
    #[error(
        "the API server at {url} forbids what Windlass needs. Missing permissions:{}\n\
         deploy/rbac.yaml grants them",
        bullets(.missing)
    )]
    Forbidden { url: String, missing: Vec<Permission> },
    #[error(
        "the API server at {url} forbids even asking what is allowed: {cause}\n\
         Windlass needs these permissions:{}\ndeploy/rbac.yaml grants them",
        bullets(.needed)
    )]
    ReviewForbidden { url: String, cause: String, needed: Vec<Permission> },
    #[error("cannot {task} on the API server at {url}: {cause}")]
    Failed { url: String, task: String, cause: String },
    #[error("cannot serve the sizing webhook on {address}: {cause}")]
    Webhook { address: std::net::SocketAddr, cause: String },
    #[error("cannot listen for signals: {0}")]
    Signals(std::io::Error),
}

fn bullets(permissions: &[Permission]) -> String {
    permissions.iter().fold(String::new(), |mut text, permission| {
        let _ = write!(text, "\n  {permission}");
        text
    })
}

/// The innermost error, which says what happened without the layers that passed it on.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.last().unwrap_or(error).to_string()
}
