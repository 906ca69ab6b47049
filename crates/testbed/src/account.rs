//! The service account that Windlass runs as on a real control plane.

use std::fs;

use anyhow::Result;
use http::Request;
use serde_json::{Value, json};

use crate::{Cluster, until};

pub(crate) const USER: &str = "system:serviceaccount:kube-system:windlass";
/// What the chart renders, as a test of the chart makes sure.
const RBAC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/rbac.yaml");

impl Cluster {
    pub async fn install_account(&self) -> Result<()> {
        for object in serde_saphyr::from_multiple::<Value>(&fs::read_to_string(RBAC)?)? {
            self.apply(&object.into()).await?;
        }
        // The authorizer hears of roles through watches. These two are the last of their kinds.
        self.wait_allowed(USER, json!({"verb": "list", "resource": "pods"})).await?;
        let lease = json!({"verb": "create", "group": "coordination.k8s.io", "resource": "leases", "namespace": "kube-system"});
        self.wait_allowed(USER, lease).await
    }

    /// `attributes` are those of a SubjectAccessReview.
    pub async fn wait_allowed(&self, user: &str, attributes: Value) -> Result<()> {
        let review = json!({"spec": {"user": user, "resourceAttributes": attributes}});
        until(&format!("{user} may {attributes}"), async || {
            let request = Request::post("/apis/authorization.k8s.io/v1/subjectaccessreviews");
            let answer: Value =
                self.client().request(request.body(review.to_string().into())?).await?;
            Ok((answer["status"]["allowed"] == true).then_some(()))
        })
        .await
    }
}
