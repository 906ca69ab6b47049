//! One object of the input, and errors that point into it.

use std::fmt;
use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use windlass_core::object::Name;

use super::pasted;
use crate::kinds::without_position;
use crate::wire::Meta;

pub(super) const AN_OBJECT: &str = "a Kubernetes object, with apiVersion and kind";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub file: String,
    pub line: Option<u64>,
    pub cause: String,
}

impl Error {
    pub fn new(file: &str, line: Option<u64>, cause: impl fmt::Display) -> Self {
        // A cause may quote the input, which may be huge or binary.
        const LONGEST_CAUSE: usize = 1000;
        let printable = |c: char| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c };
        let cause = cause.to_string().chars().take(LONGEST_CAUSE).map(printable).collect();
        Self { file: file.into(), line, cause }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

impl std::error::Error for Error {}

#[derive(Clone, Debug, Default)]
pub struct Document {
    /// The path as it was given.
    pub file: Name,
    pub line: u64,
    pub api_version: String,
    pub kind: String,
    /// Every key is as many lines from the start as in the file.
    pub(super) json: String,
    /// A pasted character that may have changed the meaning. It is harmless in an unused kind.
    pub(super) flaw: Option<Error>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Kubernetes object")]
pub(super) struct TypeMeta {
    pub api_version: Option<String>,
    pub kind: Option<String>,
}

impl Document {
    /// An item of a list that an API server sent, which need not say what it is.
    pub fn served(server: &str, api_version: &str, kind: &str, json: &str) -> Self {
        let (api_version, kind, json) = (api_version.into(), kind.into(), json.into());
        Self { file: server.into(), line: 1, api_version, kind, json, flaw: None }
    }

    pub(super) fn typed(self, types: TypeMeta) -> Self {
        let api_version = types.api_version.unwrap_or_default();
        Self { api_version, kind: types.kind.unwrap_or_default(), ..self }
    }

    /// Decodes the whole document. A type with `deny_unknown_fields` gets the nearest valid name
    /// suggested for a misspelt one.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        self.parse(|json| serde_json::from_str(json))
    }

    /// An error about the document as a whole.
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(&self.file, Some(self.line), cause)
    }

    /// Equal for the same object, whatever the format and the order of its keys.
    pub(super) fn fingerprint(&self, metadata: &Meta) -> u64 {
        // A pod's version changes with its content and its spec cannot be edited, which spares
        // most of a dump another pass.
        if self.kind == "Pod" && !metadata.resource_version.is_empty() {
            return FxBuildHasher.hash_one((&metadata.uid, &metadata.resource_version));
        }
        FxBuildHasher.hash_one(serde_json::from_str::<serde_json::Value>(&self.json).ok())
    }

    pub(super) fn parse<T>(
        &self,
        parse: impl FnOnce(&str) -> serde_json::Result<T>,
    ) -> Result<T, Error> {
        if let Some(flaw) = &self.flaw {
            return Err(flaw.clone());
        }
        parse(&self.json).map_err(|error| {
            let line = self.line + error.line().saturating_sub(1) as u64;
            Error::new(&self.file, Some(line), explain(without_position(&error)))
        })
    }
}

/// Puts serde's message in the terms of someone who writes manifests.
fn explain(mut cause: String) -> String {
    const WORDS: [(&str, &str); 8] = [
        ("expected u16", "expected a whole number from 0 to 65535"),
        ("expected u32", "expected a whole number from 0 up"),
        ("expected u64", "expected a whole number from 0 up"),
        ("expected i32", "expected a whole number"),
        ("expected i64", "expected a whole number"),
        ("expected a boolean", "expected true or false"),
        ("a sequence", "a list"),
        ("type: sequence", "type: list"),
    ];
    for (theirs, ours) in WORDS {
        cause = cause.replace(theirs, ours);
    }
    let is_scalar = ["integer", "floating point", "boolean"].iter().any(|it| cause.contains(it));
    if is_scalar && cause.ends_with("expected a string") {
        cause.push_str("; put it in quotes");
    } else if let Some(name) = pasted::find_escaped(&cause) {
        cause.push_str(&format!("; the text has {name}"));
    } else if let Some(suggestion) = with_nearest_name(&cause) {
        cause = suggestion;
    }
    cause
}

/// serde words it as "unknown field `a`, expected one of `b`, `c`".
fn with_nearest_name(cause: &str) -> Option<String> {
    let (unknown, valid) = cause.strip_prefix("unknown ")?.rsplit_once(", expected ")?;
    let written = unknown.split('`').nth(1)?.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&written, &name.to_lowercase());
    let names = valid.split('`').skip(1).step_by(2);
    let nearest = names.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    Some(format!("unknown {unknown}; did you mean `{nearest}`? Expected {valid}"))
}
