//! One group's books, which each provider's mock presents in its own way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::net::TcpListener;
use windlass_cloud::contract::{Mishap, Rig};
use windlass_cloud::{Access, Error, Provider, Target};
use windlass_core::object::{FaultKind, NodeTemplate};

/// Small, so that every list has several pages.
const PAGE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Ordered,
    Running,
    /// For good, so that a back end cannot count on its going.
    Deleting,
}

#[derive(Default)]
pub struct Books {
    /// A machine's number is its place here. `None` has gone.
    machines: Vec<Option<State>>,
    /// Why those on order do not come: the provider's code and message.
    pub failure: Option<(&'static str, &'static str)>,
    pub mishap: Option<Mishap>,
    /// Merged into the group's description, or XML that is added to it.
    pub extra: Value,
    /// The answer to every request whose address or body has this text.
    pub canned: Option<(&'static str, u16, String)>,
    /// What else a mock must remember.
    pub notes: Vec<Value>,
    pub requests: Vec<String>,
}

impl Books {
    pub fn machines(&self) -> impl Iterator<Item = (usize, State)> {
        self.machines.iter().enumerate().filter_map(|(number, state)| Some((number, (*state)?)))
    }

    pub fn size(&self) -> usize {
        self.machines().filter(|(_, state)| *state != State::Deleting).count()
    }

    /// Downwards, it takes running machines once there is nothing else, as real groups do.
    pub fn resize(&mut self, size: usize) {
        self.machines.extend((self.size()..size).map(|_| Some(State::Ordered)));
        while self.size() > size {
            let first = |state| self.machines.iter().position(|it| *it == Some(state));
            let victim = first(State::Ordered).or(first(State::Running)).unwrap();
            self.machines[victim] = None;
        }
    }

    /// The name ends in its number. To repeat this lowers the size again.
    pub fn delete(&mut self, name: &str) {
        let number: usize = name.rsplit(['-', '/']).next().unwrap().parse().unwrap();
        if self.machines[number].unwrap() == State::Deleting {
            self.resize(self.size() - 1);
        }
        self.machines[number] = Some(State::Deleting);
    }
}

pub struct Request {
    pub method: Method,
    pub path: String,
    /// Of the query, or of a form.
    pub parameters: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// The page that the parameter names, and the token of the next.
    pub fn page(&self, parameter: &str, all: Vec<Value>) -> (Vec<Value>, Option<String>) {
        let start = self.parameters.get(parameter).map_or(0, |token| token.parse().unwrap());
        let next = (start + PAGE < all.len()).then(|| (start + PAGE).to_string());
        (all.into_iter().skip(start).take(PAGE).collect(), next)
    }
}

pub type Answer = (u16, String);

pub struct Flavour {
    pub answer: fn(&mut Books, &Request) -> Answer,
    pub is_write: fn(&Request) -> bool,
    pub throttled: (u16, &'static str),
}

pub struct Mock {
    pub books: Arc<Mutex<Books>>,
    pub url: String,
    pub target: Target,
    pub environment: HashMap<String, String>,
    /// For a stock-out, a spent quota and a misconfiguration.
    pub failures: [(&'static str, &'static str); 3],
    pub folder: tempfile::TempDir,
}

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

impl Mock {
    pub fn new(url: String, target: Target, failures: [(&'static str, &'static str); 3]) -> Self {
        let (books, environment) = Default::default();
        Self { books, url, target, environment, failures, folder: tempfile::tempdir().unwrap() }
    }

    pub fn serve(&self, listener: TcpListener, flavour: &'static Flavour) {
        let books = self.books.clone();
        let handler = move |method, uri, headers, body| {
            let (answer, mishap) =
                answer(&mut books.lock().unwrap(), flavour, method, uri, headers, body);
            async move {
                match mishap {
                    Some(Mishap::Hung) => std::future::pending().await,
                    Some(Mishap::LostReply) => {
                        let cut =
                            std::future::ready(Err::<String, _>(std::io::Error::other("cut")));
                        Response::new(Body::from_stream(futures::stream::once(cut)))
                    }
                    _ => (StatusCode::from_u16(answer.0).unwrap(), answer.1).into_response(),
                }
            }
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub fn set(&mut self, variable: &str, value: impl Into<String>) {
        self.environment.insert(variable.into(), value.into());
    }

    /// Returns its path.
    pub fn write(&self, file: &str, text: &str) -> String {
        let path = self.folder.path().join(file);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    pub fn access(&self) -> Access {
        Access {
            environment: self.environment.clone().into(),
            quantity: |resource, text| {
                Some(text.parse::<i64>().ok()? * if resource == "cpu" { 1000 } else { 1 })
            },
        }
    }

    /// Why it cannot be observed, or not even connected to.
    pub async fn error(&self) -> Error {
        match self.target.clone().connect(&self.access()) {
            Ok(provider) => provider.observe().await.unwrap_err(),
            Err(error) => error,
        }
    }

    pub async fn expect_misconfigured(&self, words: &str) {
        let error = self.error().await;
        let is_it = matches!(&error, Error::Failed(it) if it.kind == FaultKind::Misconfigured);
        assert!(is_it && error.to_string().contains(words), "{error:?}");
    }

    pub async fn template(&self) -> NodeTemplate {
        self.provider().await.observe().await.unwrap().template.unwrap()
    }

    pub fn count(&self, text: &str) -> usize {
        self.books().requests.iter().filter(|request| request.contains(text)).count()
    }
}

fn answer(
    books: &mut Books,
    flavour: &Flavour,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    text: String,
) -> (Answer, Option<Mishap>) {
    let line = format!("{method} {uri} {text}");
    books.requests.push(line.clone());
    if let Some((_, status, body)) = books.canned.as_ref().filter(|it| line.contains(it.0)) {
        return ((*status, body.clone()), None);
    }
    let form = uri.query().unwrap_or(&text).as_bytes();
    let parameters = form_urlencoded::parse(form).into_owned().collect();
    let body = serde_json::from_str(&text).unwrap_or_default();
    let request = Request { method, path: uri.path().into(), parameters, headers, body };
    match books.mishap.take_if(|_| (flavour.is_write)(&request)) {
        Some(Mishap::Throttled) => ((flavour.throttled.0, flavour.throttled.1.into()), None),
        mishap => ((flavour.answer)(books, &request), mishap),
    }
}

impl Rig for Mock {
    async fn provider(&self) -> Box<dyn Provider> {
        self.target.clone().connect(&self.access()).unwrap()
    }

    async fn deliver(&self, count: u32) {
        let mut books = self.books();
        let ordered = books.machines.iter_mut().filter(|it| **it == Some(State::Ordered));
        ordered.take(count as usize).for_each(|machine| *machine = Some(State::Running));
    }

    async fn fail(&self, kind: FaultKind) -> String {
        let failure = self.failures[FaultKind::ALL.iter().position(|it| *it == kind).unwrap()];
        self.books().failure = Some(failure);
        failure.1.into()
    }

    async fn upset_next_write(&self, mishap: Mishap) {
        self.books().mishap = Some(mishap);
    }

    async fn size(&self) -> u32 {
        self.books().size() as u32
    }
}

/// With `extra` merged in, one level deep.
pub fn merged(mut object: Value, extra: &Value) -> Answer {
    for (key, value) in extra.as_object().into_iter().flatten() {
        object[key] = value.clone();
    }
    (200, object.to_string())
}

/// One line for each label, taint and resource.
pub fn lines(template: &NodeTemplate) -> Vec<String> {
    let labels = template.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let taints =
        template.taints.iter().map(|it| format!("{}={}:{:?}", it.key, it.value, it.effect));
    let amounts = template.allocatable.iter().map(|(name, amount)| match &**name {
        "memory" => format!("memory {}Mi", amount >> 20),
        _ => format!("{name} {amount}"),
    });
    labels.chain(taints).chain(amounts).collect()
}
