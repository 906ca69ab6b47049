//! From a YAML object to JSON on the same lines.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::{Stream, VALUE_OVERHEAD};
use crate::keys;
use crate::manifest::{Document, Error, LARGEST_OBJECT, TOO_LARGE, pasted};

/// Writes an object as JSON with each key on the line that it has in the YAML.
pub(super) struct Writer<'a> {
    pub stream: &'a Stream,
    pub document: Document,
    pub line: u64,
}

impl Writer<'_> {
    /// Returns whether the key's value is prose, in which any character may be meant.
    pub fn key<E: de::Error>(&mut self, key: &Spanned<String>, in_prose: bool) -> Result<bool, E> {
        const PROSE: [&str; 7] =
            ["annotations", "args", "command", "description", "env", "message", "title"];
        let line = self.stream.lines_before + key.referenced.line();
        if self.document.line == 0 {
            (self.document.line, self.line) = (line, line);
        }
        self.document.json.extend((self.line..line).map(|_| '\n'));
        self.line = self.line.max(line);
        self.text(&key.value, false)?;
        self.document.json.push(':');
        Ok((in_prose || PROSE.contains(&&*key.value)) && !key.value.starts_with(keys::GROUP))
    }

    fn text<E: de::Error>(&mut self, text: &str, prose: bool) -> Result<(), E> {
        if !prose
            && self.document.flaw.is_none()
            && let Some(name) = pasted::find(text)
        {
            // A value may start below its key.
            let suspects = self.stream.suspects.borrow();
            let suspect = suspects.get(suspects.partition_point(|(line, _)| *line < self.line));
            let line = suspect.map_or(self.line, |(line, _)| *line);
            let cause = format!("{} (in {text:?})", pasted::advice(&name));
            self.document.flaw = Some(Error::new(&self.stream.file, Some(line), cause));
        }
        self.scalar(text)
    }

    fn scalar<E: de::Error>(&mut self, value: impl serde::Serialize) -> Result<(), E> {
        self.push(&serde_json::to_string(&value).map_err(E::custom)?)
    }

    /// A scalar, or the start of a list or map.
    fn push<E: de::Error>(&mut self, json: &str) -> Result<(), E> {
        let cause = match self.stream.allowance.get().checked_sub(VALUE_OVERHEAD + json.len()) {
            None => "aliases expand to too much text",
            Some(_) if self.document.json.len() + json.len() > LARGEST_OBJECT => TOO_LARGE,
            Some(left) => {
                self.stream.allowance.set(left);
                self.document.json.push_str(json);
                return Ok(());
            }
        };
        Err(self.stream.fail(self.error(cause)))
    }

    pub fn close(&mut self, bracket: char) {
        let json = &mut self.document.json;
        if json.ends_with(',') {
            json.pop();
        }
        json.push(bracket);
    }

    fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(&self.stream.file, Some(self.line), cause)
    }
}

pub(super) struct Value<'a, 'b> {
    pub writer: &'a mut Writer<'b>,
    pub prose: bool,
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.writer.scalar(())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.writer.scalar(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.writer.scalar(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.writer.scalar(value)
    }

    /// kubectl reads integers beyond 64 bits as floats.
    fn visit_i128<E: de::Error>(self, value: i128) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    fn visit_u128<E: de::Error>(self, value: u128) -> Result<(), E> {
        self.visit_f64(value as f64)
    }

    /// kubectl sends 2.0 and 1e+06, which Helm is apt to print, as integers.
    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        match value.fract() == 0.0 && value.abs() < 1e18 {
            true => self.writer.scalar(value as i64),
            false => self.writer.scalar(value),
        }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.writer.text(value, self.prose)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let Self { writer, prose } = self;
        writer.push("[")?;
        while items.next_element_seed(Value { writer, prose })?.is_some() {
            writer.document.json.push(',');
        }
        writer.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let writer = self.writer;
        writer.push("{")?;
        while let Some(key) = fields.next_key::<Spanned<String>>()? {
            let prose = writer.key(&key, self.prose)?;
            fields.next_value_seed(Value { writer, prose })?;
            writer.document.json.push(',');
        }
        writer.close('}');
        Ok(())
    }
}
