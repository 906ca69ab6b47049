//! Objects and their history: gets, paged lists and watches.

use std::collections::BTreeMap;

use http::StatusCode;
use serde_json::{Value, json};

use super::Request;
use super::discovery::{Catalogue, Kind};

/// A failed request.
pub(super) struct Refusal {
    pub code: u16,
    pub reason: String,
    message: String,
}

impl Refusal {
    pub fn new(code: u16, message: impl ToString) -> Self {
        let reason = match code {
            410 => "Expired",
            422 => "Invalid",
            500 => "InternalError",
            504 => "Timeout",
            _ => StatusCode::from_u16(code)
                .ok()
                .and_then(|code| code.canonical_reason())
                .unwrap_or_default(),
        };
        Self { code, reason: reason.replace(' ', ""), message: message.to_string() }
    }

    pub fn status(&self) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
            "code": self.code, "reason": self.reason, "message": self.message,
        })
    }
}

/// The kind's storage, the namespace and the name.
pub(super) type Key = (String, String, String);

struct Change {
    storage: String,
    before: Option<Value>,
    after: Option<Value>,
}

#[derive(Default)]
pub(super) struct Store {
    pub catalogue: Catalogue,
    objects: BTreeMap<Key, Value>,
    /// By revision.
    history: BTreeMap<u64, Change>,
    revision: u64,
    compacted: u64,
    /// The revision and the remaining items of each unfinished list; the index is its continue
    /// token.
    pages: Vec<(u64, Vec<Value>)>,
}

/// How far a watch has got.
pub(super) struct Cursor {
    kind: Kind,
    /// None once it has expired.
    revision: Option<u64>,
    initial: Vec<Value>,
}

impl Store {
    pub fn answer(&mut self, request: &Request) -> Result<Value, Refusal> {
        if request.resource.is_empty() {
            return self.catalogue.discover(request).ok_or_else(no_such_resource);
        }
        if request.is_access_review() {
            let mut review = request.body.clone();
            review["status"] = json!({"allowed": true});
            return Ok(review);
        }
        let kind = self.catalogue.find(request).ok_or_else(no_such_resource)?;
        let key = (kind.storage(), request.namespace.clone(), request.name.clone());
        match request.verb {
            "list" => self.list(&kind, request),
            "get" => self.get(&kind, &key),
            _ => self.write(&kind, key, request),
        }
    }

    pub fn get(&self, kind: &Kind, key: &Key) -> Result<Value, Refusal> {
        let missing = || Refusal::new(404, format!("{} {:?} not found", kind.plural, key.2));
        self.objects.get(key).map(|object| served_as(kind, object)).ok_or_else(missing)
    }

    /// Stores the object at a new revision, or removes it, and returns its last state.
    pub fn commit(&mut self, key: Key, mut object: Value, removed: bool) -> Value {
        self.revision += 1;
        object["metadata"]["resourceVersion"] = self.revision.to_string().into();
        let after = (!removed).then(|| object.clone());
        let before = if removed {
            self.objects.remove(&key)
        } else {
            self.objects.insert(key.clone(), object.clone())
        };
        self.history.insert(self.revision, Change { storage: key.0, before, after });
        object
    }

    pub fn next_uid(&self) -> String {
        format!("00000000-0000-4000-8000-{:012}", self.revision + 1)
    }

    pub fn compact(&mut self) {
        self.revision += 1;
        self.compacted = self.revision;
        self.history.clear();
    }

    /// Watches that are only a little behind go on.
    pub fn forget_past(&mut self) {
        self.compacted = self.compacted.max(self.revision.saturating_sub(5000));
        self.history = self.history.split_off(&self.compacted);
        self.objects.retain(|_, object| object["kind"] != "Event");
    }

    fn select(&self, kind: &Kind, request: &Request) -> Vec<Value> {
        let storage = kind.storage();
        let chosen =
            self.objects.iter().filter(|(key, object)| key.0 == storage && request.selects(object));
        chosen.map(|(_, object)| served_as(kind, object)).collect()
    }

    fn list(&mut self, kind: &Kind, request: &Request) -> Result<Value, Refusal> {
        let number =
            |parameter| request.query.get(parameter).and_then(|text| text.parse::<usize>().ok());
        let (revision, mut items) = match number("continue") {
            Some(token) => (self.pages.get(token).filter(|page| page.0 >= self.compacted).cloned())
                .ok_or_else(|| Refusal::new(410, "the continue token is too old"))?,
            None => (self.revision, self.select(kind, request)),
        };
        let mut metadata = json!({"resourceVersion": revision.to_string()});
        if let Some(limit) = number("limit").filter(|limit| (1..items.len()).contains(limit)) {
            metadata["continue"] = self.pages.len().to_string().into();
            self.pages.push((revision, items.split_off(limit)));
        }
        let list_kind = format!("{}List", kind.name);
        Ok(json!({
            "apiVersion": kind.api_version,
            "kind": list_kind,
            "metadata": metadata,
            "items": items,
        }))
    }

    pub fn open_watch(&self, request: &Request) -> Result<Cursor, Refusal> {
        let kind = self.catalogue.find(request).ok_or_else(no_such_resource)?;
        if request.query.contains_key("sendInitialEvents") {
            return Err(Refusal::new(422, "streaming lists are not enabled"));
        }
        let from = request
            .query
            .get("resourceVersion")
            .and_then(|text| text.parse().ok())
            .filter(|from| *from > 0);
        let existing = if from.is_some() { Vec::new() } else { self.select(&kind, request) };
        let initial =
            existing.into_iter().map(|object| json!({"type": "ADDED", "object": object})).collect();
        Ok(Cursor { kind, revision: from.or(Some(self.revision)), initial })
    }

    /// The events that the watch has yet to send, or None if it is over.
    pub fn advance(&self, request: &Request, cursor: &mut Cursor) -> Option<Vec<Value>> {
        let from = cursor.revision.take()?;
        if from < self.compacted {
            return Some(vec![json!({
                "type": "ERROR",
                "object": Refusal::new(410, "too old resource version").status(),
            })]);
        }
        cursor.revision = Some(self.revision);
        let mut events = std::mem::take(&mut cursor.initial);
        let storage = cursor.kind.storage();
        for (revision, change) in
            self.history.range(from + 1..).filter(|(_, change)| change.storage == storage)
        {
            let [before, after] = [&change.before, &change.after]
                .map(|it| it.as_ref().filter(|it| request.selects(it)));
            let (type_, object) = match (before, after) {
                (None, Some(object)) => ("ADDED", object),
                (Some(_), Some(object)) => ("MODIFIED", object),
                (Some(object), None) => ("DELETED", object),
                (None, None) => continue,
            };
            let mut object = served_as(&cursor.kind, object);
            object["metadata"]["resourceVersion"] = revision.to_string().into();
            events.push(json!({"type": type_, "object": object}));
        }
        Some(events)
    }
}

fn no_such_resource() -> Refusal {
    Refusal::new(404, "the server could not find the requested resource")
}

fn served_as(kind: &Kind, object: &Value) -> Value {
    let mut object = object.clone();
    if kind.name == "Event" && kind.api_version == "v1" && object["apiVersion"] != "v1" {
        object["involvedObject"] = object["regarding"].take();
        object["message"] = object["note"].take();
    }
    object["apiVersion"] = kind.api_version.clone().into();
    object["kind"] = kind.name.clone().into();
    object
}
