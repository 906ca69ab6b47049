//! Any value in a manifest may be absurd. The input is then refused, or planned and played.

use std::panic::catch_unwind;
use std::path::PathBuf;

use fastrand::Rng;
use windlass_api::{Translator, manifest};
use windlass_sim::{plan, simulate};

use crate::support::*;

fn absurd_values() -> Vec<Value> {
    let texts = [
        "",
        "0",
        "-1",
        "*",
        "all",
        "NaN",
        "inf",
        "1e400",
        "1e-400",
        "9Ei",
        "1n",
        "200%",
        "-5m",
        "1ns",
        "9999999999h",
        "4294967295",
        "18446744073709551615",
        "v1:",
        "v1:@,/",
        "é\u{0}\n",
        "0001-01-01T00:00:00Z",
        "9999-12-30T00:00:00Z",
    ];
    let others = json!([
        null,
        true,
        [],
        {},
        0,
        -1,
        1e-9,
        1e308,
        i32::MAX,
        i32::MIN,
        u32::MAX,
        i64::MAX,
        i64::MIN,
        u64::MAX
    ]);
    let others = others.as_array().into_iter().flatten().cloned();
    texts.into_iter().map(Value::from).chain(others).collect()
}

/// The JSON pointers of our own annotations, and of every value with a digit.
fn places(value: &Value, path: &str) -> Vec<String> {
    let below = |key: &str, child| places(child, &format!("{path}/{}", key.replace('/', "~1")));
    match value {
        Value::Array(items) => {
            items.iter().zip(0..).flat_map(|(it, at)| below(&at.to_string(), it)).collect()
        }
        Value::Object(map) => map
            .iter()
            .filter(|it| it.0 != "apiVersion")
            .flat_map(|(key, it)| below(key, it))
            .collect(),
        _ if path.contains("windlass.dev") || value.to_string().contains(char::is_numeric) => {
            vec![path.into()]
        }
        _ => Vec::new(),
    }
}

/// Returns whether the input was accepted.
fn plan_and_play(objects: &Value) -> bool {
    let (text, translator) = (objects.to_string(), Translator::new(&[]));
    let options = manifest::Options { namespace: None, translator: translator.clone() };
    let Ok(manifests) = manifest::read_text("fuzz.json", &text, &options) else { return false };
    if let Ok((objects, now)) = plan::starting_state(manifests, &translator) {
        plan::for_objects(objects, now);
    }
    let results = script(&text).and_then(|script| simulate(&script, &[Windlass], |_, _| {}));
    results.map(|results| results.html()).is_ok()
}

#[test]
fn no_absurd_value_causes_a_panic() {
    let cases = std::env::var("WINDLASS_FUZZ_CASES").map_or(200, |text| text.parse().unwrap());
    let path = PathBuf::from(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sim/fuzz.yaml"));
    let (documents, _) = manifest::read_documents(&[path]).unwrap();
    let sound: Value = documents.iter().map(|it| it.decode::<Value>().unwrap()).collect();
    assert!(plan_and_play(&sound));

    let (places, values) = (places(&sound, ""), absurd_values());
    let mut changes: Vec<_> =
        places.iter().flat_map(|place| values.iter().map(move |value| (place, value))).collect();
    Rng::with_seed(1).shuffle(&mut changes);
    changes.truncate(cases);
    changes.retain(|(place, value)| {
        let mut damaged = sound.clone();
        *damaged.pointer_mut(place).unwrap() = (*value).clone();
        catch_unwind(|| plan_and_play(&damaged)).is_err()
    });
    assert!(changes.is_empty(), "these values cause a panic: {changes:?}");
}
