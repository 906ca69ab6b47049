//! Which objects an entry of the scenario names.

use windlass_core::object::Key;

use super::Writer;
use crate::Error;

pub fn names(pattern: &str, key: &Key) -> bool {
    // The name of a pool, which has no namespace, may have slashes.
    match pattern.split_once('/').filter(|_| !key.namespace.is_empty()) {
        Some((namespace, name)) => matches(namespace, &key.namespace) && matches(name, &key.name),
        None => matches(pattern, &key.name),
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((head, tail)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = tail.rsplit_once('*').unwrap_or(("", tail));
    let Some(text) = text.strip_circumfix(head, last) else {
        return false;
    };
    middle.split('*').try_fold(text, |text, part| Some(text.split_once(part)?.1)).is_some()
}

impl Writer<'_> {
    /// An entry that names nothing is a typing mistake.
    pub(super) fn check_names<'a>(
        &self,
        what: &str,
        mut patterns: impl Iterator<Item = &'a String>,
        keys: &[Key],
    ) -> Result<(), Error> {
        let Some(pattern) = patterns.find(|pattern| !keys.iter().any(|key| names(pattern, key)))
        else {
            return Ok(());
        };
        let nearest = keys.iter().min_by_key(|key| strsim::levenshtein(pattern, &key.name));
        let hint = nearest.map_or_default(|key| format!("; the nearest is \"{key}\""));
        Err(self.mistake(format!("no {what} is named {pattern:?}{hint}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_matches_any_text_in_a_name_or_namespace() {
        let key = Key::new("vision", "train-large-1");
        for pattern in ["*", "train-large-1", "train*", "*-1", "t*large*1", "vision/*", "*/train-*"]
        {
            assert!(names(pattern, &key), "{pattern}");
        }
        for pattern in ["", "train", "*large", "train-large-1*1", "speech/*", "t*1*large"] {
            assert!(!names(pattern, &key), "{pattern}");
        }
    }
}
