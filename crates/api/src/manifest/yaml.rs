//! Splits YAML into documents of JSON, holding one object at a time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{NonFiniteFloatPolicy, Spanned, UserMessageFormatter};
use windlass_core::object::Name;

use super::document::TypeMeta;
use super::{Document, Error, LARGEST_OBJECT, Piece, Pieces, pasted, send};
use crate::keys;

pub(super) fn split(
    file: &Name,
    lines_before: u64,
    source: &mut dyn BufRead,
    pieces: &Pieces,
) -> Result<(), Error> {
    let stream = Rc::new(Stream {
        file: file.clone(),
        lines_before,
        pieces: pieces.clone(),
        allowance: Cell::new(4 * LARGEST_OBJECT),
        failure: RefCell::default(),
    });
    let mut lines = Lines {
        source,
        stream: stream.clone(),
        number: lines_before,
        current: io::Cursor::default(),
        suspects: VecDeque::new(),
    };
    STREAM.set(Some(stream.clone()));
    let outcome: Result<(), _> = serde_saphyr::read_with_options::<_, Root>(&mut lines, options())
        .try_for_each(|root| root.map(drop));
    STREAM.set(None);
    match (stream.failure.take(), outcome) {
        (Some(failure), _) => Err(failure),
        (None, outcome) => outcome.map_err(|error| lines.explain(&error)),
    }
}

/// Aliases and nesting keep the library's limits. Size is limited for each object instead, because
/// the dump of a cluster is one document.
fn options() -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_reader_input_bytes = None;
    budget.max_events = usize::MAX;
    budget.max_nodes = usize::MAX;
    budget.max_documents = usize::MAX;
    budget.max_total_scalar_bytes = usize::MAX;
    budget.max_merge_keys = budget.max_aliases;
    budget.enforce_alias_anchor_ratio = false;
    let mut options = serde_saphyr::Options::default();
    options.budget = Some(budget);
    options.emit_comments = false;
    options.with_snippet = false;
    options.strict_booleans = true;
    options.legacy_octal_numbers = true;
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options
}

struct Stream {
    file: Name,
    lines_before: u64,
    pieces: Pieces,
    /// How much more JSON may be written. It grows with the input, and only aliases can spend it.
    allowance: Cell<usize>,
    /// An error of ours, kept whole while the parser unwinds.
    failure: RefCell<Option<Error>>,
}

thread_local! {
    /// The library reads several documents only through `Deserialize`, which takes no arguments.
    static STREAM: RefCell<Option<Rc<Stream>>> = const { RefCell::new(None) };
}

impl Stream {
    fn fail<E: de::Error>(&self, error: Error) -> E {
        E::custom(self.failure.borrow_mut().get_or_insert(error))
    }
}

/// Feeds the parser line by line, and remembers the recent lines that could be behind an error.
struct Lines<'a> {
    source: &'a mut dyn BufRead,
    stream: Rc<Stream>,
    number: u64,
    current: io::Cursor<Vec<u8>>,
    suspects: VecDeque<(u64, String)>,
}

impl Lines<'_> {
    fn advance(&mut self) -> Result<(), String> {
        const SUSPECTS_KEPT: usize = 1 << 14;
        self.number += 1;
        self.current.set_position(0);
        let bytes = self.current.get_mut();
        bytes.clear();
        let mut source = (&mut self.source).take(LARGEST_OBJECT as u64);
        if source.read_until(b'\n', bytes).map_err(|error| error.to_string())? == LARGEST_OBJECT {
            return Err("the line is longer than 16 MiB".into());
        }
        let line = str::from_utf8(bytes).ok().filter(|line| !line.contains('\0'));
        let line = line.ok_or("the text is not UTF-8; save the file as UTF-8")?;
        self.stream.allowance.update(|left| left.saturating_add(8 * line.len()));
        let content = line.trim_start_matches(' ');
        let suspicion = match content.as_bytes() {
            [b'#', ..] => None,
            [b'\t', ..] => Some("found a tab; YAML is indented with spaces".into()),
            _ if content.contains("{{") && content.contains("}}") => {
                Some("found a template; render it first, as with `helm template`".into())
            }
            _ => pasted::find(content).map(|name| pasted::advice(&name)),
        };
        self.suspects.extend(suspicion.map(|text| (self.number, text)));
        if self.suspects.len() > SUSPECTS_KEPT {
            self.suspects.pop_front();
        }
        Ok(())
    }

    fn explain(&self, error: &serde_saphyr::Error) -> Error {
        use serde_saphyr::MessageFormatter;
        let cause = UserMessageFormatter.format_message(error.without_snippet());
        let line = error.location().map(|at| self.stream.lines_before + at.line());
        let distance = |suspect: u64| line.map_or(u64::MAX, |line| line.abs_diff(suspect));
        // The parser may notice a line late.
        match self.suspects.iter().min_by_key(|(suspect, _)| distance(*suspect)) {
            Some((suspect, suspicion)) if distance(*suspect) <= 1 => {
                Error::new(&self.stream.file, Some(*suspect), format!("{suspicion} ({cause})"))
            }
            _ => Error::new(&self.stream.file, line, cause),
        }
    }
}

impl Read for Lines<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.advance().map_err(|cause| {
                let error = Error::new(&self.stream.file, Some(self.number), cause);
                io::Error::other(self.stream.fail::<de::value::Error>(error))
            })?;
        }
        self.current.read(buffer)
    }
}

/// A document that has been sent on.
struct Root;

impl<'de> Deserialize<'de> for Root {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let stream = STREAM.with_borrow(Clone::clone).expect("set while reading");
        Object { stream: &stream, is_item: false }.deserialize(source).map(|()| Root)
    }
}

/// Sends one object, or each item of a list.
#[derive(Clone, Copy)]
struct Object<'a> {
    stream: &'a Stream,
    is_item: bool,
}

impl<'de> DeserializeSeed<'de> for Object<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object, with apiVersion and kind")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Self { is_item: true, ..self })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let document = Document { file: self.stream.file.clone(), ..Document::default() };
        let mut writer = Writer { stream: self.stream, document, line: 0 };
        let mut is_list = false;
        writer.document.json.push('{');
        while let Some(key) = fields.next_key::<Spanned<String>>()? {
            let prose = writer.key(&key, false)?;
            if key.value == "items" && !self.is_item {
                fields.next_value_seed(Self { is_item: true, ..self })?;
                writer.document.json.push_str("[]");
                is_list = true;
            } else {
                fields.next_value_seed(Value { writer: &mut writer, prose })?;
            }
            writer.document.json.push(',');
        }
        writer.close('}');
        let mut document = writer.document;
        if document.line == 0 {
            return Ok(());
        }
        let flaw = document.flaw.take();
        let types = document.decode::<TypeMeta>();
        let types = types.map_err(|error| self.stream.fail(flaw.clone().unwrap_or(error)))?;
        let document = Document { flaw, ..document }.typed(types);
        let piece = match (self.is_item, is_list) {
            (true, _) => Piece::Item(document),
            (_, true) => Piece::List(document),
            _ => Piece::Whole(document),
        };
        send(&self.stream.pieces, piece).map_err(|error| self.stream.fail(error))
    }
}

/// Writes an object as JSON with each key on the line that it has in the YAML.
struct Writer<'a> {
    stream: &'a Stream,
    document: Document,
    line: u64,
}

impl Writer<'_> {
    /// Returns whether the key's value is prose, in which any character may be meant.
    fn key<E: de::Error>(&mut self, key: &Spanned<String>, in_prose: bool) -> Result<bool, E> {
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
        if !prose && self.document.flaw.is_none() {
            let advice = pasted::find(text).map(|name| pasted::advice(&name));
            self.document.flaw = advice.map(|advice| self.error(format!("in {text:?}: {advice}")));
        }
        self.scalar(text)
    }

    fn scalar<E: de::Error>(&mut self, value: impl serde::Serialize) -> Result<(), E> {
        let json = serde_json::to_string(&value).map_err(E::custom)?;
        let cause = match self.stream.allowance.get().checked_sub(json.len()) {
            None => "aliases expand to too much text",
            Some(_) if self.document.json.len() > LARGEST_OBJECT => {
                "the object is larger than 16 MiB"
            }
            Some(left) => {
                self.stream.allowance.set(left);
                self.document.json.push_str(&json);
                return Ok(());
            }
        };
        Err(self.stream.fail(self.error(cause)))
    }

    fn close(&mut self, bracket: char) {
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

struct Value<'a, 'b> {
    writer: &'a mut Writer<'b>,
    prose: bool,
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
        writer.document.json.push('[');
        while items.next_element_seed(Value { writer, prose })?.is_some() {
            writer.document.json.push(',');
        }
        writer.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let writer = self.writer;
        writer.document.json.push('{');
        while let Some(key) = fields.next_key::<Spanned<String>>()? {
            let prose = writer.key(&key, self.prose)?;
            fields.next_value_seed(Value { writer, prose })?;
            writer.document.json.push(',');
        }
        writer.close('}');
        Ok(())
    }
}
