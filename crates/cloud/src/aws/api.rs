//! Signed requests to the services of one region.

use bytes::Bytes;
use http::{HeaderValue, Method, Response};
use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider, Credential, ECSCredentialProvider,
    EnvCredentialProvider, IMDSv2CredentialProvider, PayloadChecksumMode, PayloadHash,
    RequestSigner,
};
use reqsign_core::{SignRequest, Signer};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::identity::{Link, no_credentials, request};
use crate::web::{garbled, json, refusal};
use crate::{Access, Error};

#[derive(Clone, Copy)]
pub(super) struct Service {
    name: &'static str,
    version: &'static str,
}

pub(super) const AUTO_SCALING: Service = Service { name: "autoscaling", version: "2011-01-01" };
pub(super) const EC2: Service = Service { name: "ec2", version: "2016-11-15" };

pub(super) struct Api {
    pub link: Link,
    pub region: String,
    /// For every service.
    endpoint: Option<Url>,
    credentials: Signer<Credential>,
}

/// A list in XML. Auto Scaling says `member`, and EC2 `item`.
#[derive(Debug, Deserialize)]
pub(super) struct List<T> {
    #[serde(default = "Vec::new", rename = "member", alias = "item")]
    pub items: Vec<T>,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: Vec::new() }
    }
}

/// EC2 wraps its error once more than the others do.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Failure {
    error: Option<Cause>,
    errors: Option<Box<Failure>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Cause {
    #[serde(alias = "__type")]
    code: String,
    #[serde(default, alias = "message")]
    message: String,
}

impl Cause {
    fn words(self) -> String {
        format!("{}: {}", self.code, self.message)
    }
}

impl Api {
    pub fn new(region: Option<&str>, access: &Access) -> Result<Self, Error> {
        let region = region.or(access.var("AWS_REGION")).or(access.var("AWS_DEFAULT_REGION"));
        let region = region.ok_or(Error::misconfigured("no region is given, nor is AWS_REGION"))?;
        // It becomes part of a host name.
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if region.is_empty() || region.len() > 30 || !region.chars().all(is_plain) {
            return Err(Error::misconfigured(format!("{region:?} is not the name of a region")));
        }
        let link = Link::new(access)?;
        let (context, sts) = (link.context.clone(), RequestSigner::new("sts", region));
        let is_set = |name| access.var(name).is_some();
        // In the order of AWS's own SDKs, but a source that fails is reported, not passed over.
        let credentials = if is_set("AWS_ACCESS_KEY_ID") {
            Signer::new(context, EnvCredentialProvider::new(), sts)
        } else if is_set("AWS_WEB_IDENTITY_TOKEN_FILE") {
            let source = AssumeRoleWithWebIdentityCredentialProvider::new()
                .with_role_session_name("windlass".into())
                .with_region(region.into())
                .with_regional_sts_endpoint();
            Signer::new(context, source, sts)
        } else if is_set("AWS_CONTAINER_CREDENTIALS_FULL_URI") {
            Signer::new(context, ECSCredentialProvider::new(), sts)
        } else if is_set("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
            Signer::new(context, IMDSv2CredentialProvider::new(), sts)
        } else {
            return Err(Error::misconfigured(
                "windlass has no AWS credentials: give its service account an IAM role, by EKS \
                 Pod Identity or by the annotation eks.amazonaws.com/role-arn, and restart it",
            ));
        };
        let endpoint = access.url("AWS_ENDPOINT_URL")?;
        Ok(Self { link, region: region.into(), endpoint, credentials })
    }

    /// A form goes out and XML comes back.
    pub async fn query<T: DeserializeOwned>(
        &self,
        service: Service,
        action: &str,
        parameters: &[(&str, &str)],
    ) -> Result<T, Error> {
        let form = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([("Action", action), ("Version", service.version)])
            .extend_pairs(parameters)
            .finish();
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let response = self.send(service.name, &headers, form).await?;
        if response.status().is_success() {
            return quick_xml::de::from_str(response.body()).map_err(garbled);
        }
        let failure = quick_xml::de::from_str::<Failure>(response.body()).ok();
        let cause = failure.and_then(|it| it.error.or_else(|| it.errors?.error));
        Err(refusal(&response, cause.map(Cause::words)))
    }

    pub async fn sqs(&self, action: &str, body: Value) -> Result<String, Error> {
        let target = format!("AmazonSQS.{action}");
        let headers = [("content-type", "application/x-amz-json-1.0"), ("x-amz-target", &target)];
        let response = self.send("sqs", &headers, body.to_string()).await?;
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        Err(refusal(&response, json(response.body()).ok().map(Cause::words)))
    }

    async fn send(
        &self,
        service: &str,
        headers: &[(&'static str, &str)],
        body: String,
    ) -> Result<Response<String>, Error> {
        let credential = self.credentials.credential_for(None).await.map_err(no_credentials)?;
        let (mut head, ()) = request(Method::POST, &self.url(service)?, ())?.into_parts();
        for (name, value) in headers {
            head.headers.insert(*name, HeaderValue::from_str(value).map_err(garbled)?);
        }
        let digest = self.link.sha256(body.as_bytes()).map(|byte| format!("{byte:02x}")).concat();
        head.extensions.insert(PayloadHash::new(digest).map_err(no_credentials)?);
        RequestSigner::new(service, &self.region)
            .with_payload_checksum_mode(PayloadChecksumMode::NoHeader)
            .sign_request(&self.link.context, &mut head, Some(&credential), None)
            .await
            .map_err(no_credentials)?;
        let token = credential.session_token.as_deref().unwrap_or_default();
        let secrets = [token, &credential.access_key_id];
        self.link.send(http::Request::from_parts(head, Bytes::from(body)), &secrets).await
    }

    fn url(&self, service: &str) -> Result<Url, Error> {
        let suffix = if self.region.starts_with("cn-") { ".cn" } else { "" };
        let public = || format!("https://{service}.{}.amazonaws.com{suffix}", self.region).parse();
        let url = self.endpoint.clone().map_or_else(public, Ok);
        url.map_err(|error| Error::misconfigured(format!("the region is unusable: {error}")))
    }
}
