pub use serde_json::{Value, json};
pub use windlass_api::manifest::{self, Manifests, Options};
pub use windlass_api::{KindInfo, Translator};
pub use windlass_core::object::*;

pub fn read(text: &str) -> Manifests {
    manifest::read_text("in.yaml", text, &Options::default()).unwrap_or_else(|e| panic!("{e}"))
}

pub fn objects(text: &str) -> Vec<Object> {
    read(text).objects.into_iter().map(|dated| dated.object).collect()
}

pub fn pods(objects: impl IntoIterator<Item = Object>) -> Vec<Pod> {
    let pod = |object| if let Object::Pod(pod) = object { Some(*pod) } else { None };
    objects.into_iter().filter_map(pod).collect()
}

/// As the watcher does it.
pub fn decode(kind: Kind, object: Value) -> Object {
    let translator = Translator::new(&["default-scheduler".into()]);
    KindInfo::of(kind).decode(&object.to_string(), &translator).unwrap().object
}

pub fn pod(mut object: Value) -> Pod {
    object["metadata"]["name"] = json!("p");
    object["metadata"]["namespace"] = json!("ns");
    pods([decode(Kind::Pod, object)]).remove(0)
}

pub fn node(labels: &[(&str, &str)]) -> Node {
    Node { name: "n".into(), labels: labels.iter().copied().collect(), ..Node::default() }
}

/// The same cases in every run.
pub fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
