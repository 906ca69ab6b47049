use std::process::ExitCode;

use serde::ser::{Error, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Global, output};

/// Is parsed only while it is printed.
struct Object(Box<RawValue>);

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<Value>(self.0.get()).map_err(Error::custom)?.serialize(serializer)
    }
}

pub fn run(global: &Global) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        global.namespace.is_none(),
        "every namespace's pods take up room, so snapshot takes no --namespace"
    );
    let objects = super::block_on(windlass_controller::read_snapshot(&global.connection()))??;
    output::manifests(global.output, &objects.into_iter().map(Object).collect::<Vec<_>>())?;
    Ok(ExitCode::SUCCESS)
}
