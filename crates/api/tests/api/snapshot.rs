use std::path::PathBuf;

use windlass_api::snapshot::sources;

use crate::support::*;

#[test]
fn redaction_changes_nothing_that_is_read_from_the_examples() {
    let examples = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");
    let (documents, _) = manifest::read_documents(&[PathBuf::from(examples)]).unwrap();
    let (sources, mut trimmed) = (sources(), 0);
    for document in documents {
        let (group, version) = document.api_version.split_once('/').unwrap_or(("", "v1"));
        let source = sources.iter().find(|it| (it.group, it.name) == (group, &document.kind));
        let Some(source) = source else { continue };
        let whole: Value = document.decode().unwrap();
        let kept = source.redact(version, &whole).unwrap().unwrap();
        trimmed += usize::from(kept != whole);
        let [whole, kept] = [whole, kept].map(|object| read(&object.to_string()));
        assert_eq!((whole.objects, whole.workloads), (kept.objects, kept.workloads));
    }
    assert!(trimmed > 5);
}

#[test]
fn a_snapshot_holds_each_of_our_kinds() {
    for definition in windlass_api::crd::definitions() {
        let plural = &definition["spec"]["names"]["plural"];
        assert!(sources().iter().any(|source| plural == source.plural), "{plural}");
    }
}
