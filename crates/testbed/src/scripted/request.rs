//! A request, in the terms that RBAC uses.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use http::Method;
use http::header::CONTENT_TYPE;
use http::request::Parts;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    /// `get`, `list`, `watch`, `create`, `update`, `patch` or `delete`.
    pub verb: &'static str,
    pub path: String,
    pub api_version: String,
    /// Such as `pods` or `pods/binding`; empty for discovery.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub query: BTreeMap<String, String>,
    pub content_type: String,
    pub body: Value,
    pub arrived: Instant,
}

impl Request {
    pub(super) fn parse(head: &Parts, body: &[u8]) -> Result<Self> {
        let segments: Vec<_> =
            head.uri.path().split('/').filter(|segment| !segment.is_empty()).collect();
        let (api_version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => (String::new(), &[][..]),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let (resource, name) = match rest {
            [] => (String::new(), ""),
            [plural] => ((*plural).to_owned(), ""),
            [plural, name] => ((*plural).to_owned(), *name),
            [plural, name, subresource, ..] => (format!("{plural}/{subresource}"), *name),
        };
        let query: BTreeMap<_, _> =
            form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
                .into_owned()
                .collect();
        let verb = match head.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE => "delete",
            _ if query
                .get("watch")
                .is_some_and(|watch| ["true", "1"].contains(&watch.as_str())) =>
            {
                "watch"
            }
            _ if name.is_empty() && !resource.is_empty() => "list",
            _ => "get",
        };
        Ok(Self {
            verb,
            path: head.uri.path().to_owned(),
            api_version,
            resource,
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            query,
            content_type: head
                .headers
                .get(CONTENT_TYPE)
                .map_or(Ok(""), |value| value.to_str())?
                .to_owned(),
            body: if body.is_empty() { Value::Null } else { serde_json::from_slice(body)? },
            arrived: Instant::now(),
        })
    }

    pub fn is(&self, verb: &str, resource: &str) -> bool {
        self.verb == verb && self.resource == resource
    }

    /// Whether it would change the cluster. Access reviews and dry runs do not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb, "get" | "list" | "watch")
            && !self.is_access_review()
            && !self.is_dry_run()
    }

    pub(super) fn is_access_review(&self) -> bool {
        self.resource == "selfsubjectaccessreviews"
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.query.contains_key("dryRun") || self.body["deleteOptions"]["dryRun"].is_array()
    }

    /// Whether its namespace and selectors admit `object`. Selectors can only test for equality.
    pub(super) fn selects(&self, object: &Value) -> bool {
        let passes = |parameter: &str, read: &dyn Fn(&str) -> Option<String>| {
            let terms =
                self.query.get(parameter).into_iter().flat_map(|terms| terms.split_terminator(','));
            terms.into_iter().all(|term| match (term.split_once("!="), term.split_once('=')) {
                (Some((key, value)), _) => read(key).unwrap_or_default() != value,
                (_, Some((key, value))) => {
                    read(key).unwrap_or_default() == value.trim_start_matches('=')
                }
                _ => read(term).is_some(),
            })
        };
        let text = |value: &Value| value.as_str().map(str::to_owned);
        (self.namespace.is_empty() || object["metadata"]["namespace"] == self.namespace)
            && passes("labelSelector", &|key| text(&object["metadata"]["labels"][key]))
            && passes("fieldSelector", &|path| {
                text(path.split('.').fold(object, |value, field| &value[field]))
            })
    }
}
