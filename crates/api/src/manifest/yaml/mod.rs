//! Splits YAML into documents of JSON, holding one object at a time.

mod writer;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::fmt;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Error::{AliasReplayLimitExceeded, Budget};
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{MessageFormatter, NonFiniteFloatPolicy, Spanned, UserMessageFormatter};
use windlass_core::object::Name;

use super::document::{AN_OBJECT, TypeMeta};
use super::{Document, Error, LARGEST_OBJECT, Piece, Pieces, TOO_LARGE, pasted, send};
use writer::{Value, Writer};

/// What each value costs of the allowance besides its text, and what each byte of input adds.
const VALUE_OVERHEAD: usize = 32;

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
        unsent: Cell::new(0),
        is_abandoned: Cell::new(false),
        failure: RefCell::default(),
        suspects: RefCell::default(),
    });
    let mut lines = Lines {
        source,
        stream: stream.clone(),
        number: lines_before,
        current: io::Cursor::default(),
    };
    STREAM.set(Some(stream.clone()));
    let documents = serde_saphyr::read_with_options(&mut lines, options());
    let first_error = documents.filter_map(locate_error).next();
    STREAM.set(None);
    let failure = stream.failure.take();
    failure.or(first_error.map(|(line, cause)| lines.explain(line, &cause))).map_or(Ok(()), Err)
}

fn locate_error(
    document: Result<Spanned<Root>, serde_saphyr::Error>,
) -> Option<(Option<u64>, String)> {
    let error = match document {
        Ok(root) => return root.value.0.err().map(|cause| (Some(root.referenced.line()), cause)),
        Err(error) => error,
    };
    let cause = match error.original_error() {
        Budget { breach: BudgetBreach::Depth { .. }, .. } => {
            "the nesting is deeper than 64 levels".into()
        }
        // The budget's other limits are off.
        Budget { .. } | AliasReplayLimitExceeded { .. } => {
            "anchors and aliases repeat too much".into()
        }
        _ => UserMessageFormatter.format_message(&error).into_owned(),
    };
    Some((error.location().map(|at| at.line()), cause))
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
    /// Bytes read since an object was last sent on.
    unsent: Cell<usize>,
    /// After an error, the parser would read on to the end of the document.
    is_abandoned: Cell<bool>,
    /// An error of ours, kept whole while the parser unwinds.
    failure: RefCell<Option<Error>>,
    /// The recent lines that could be behind an error, and why.
    suspects: RefCell<VecDeque<(u64, String)>>,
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

/// Feeds the parser line by line, and notes the suspects.
struct Lines<'a> {
    source: &'a mut dyn BufRead,
    stream: Rc<Stream>,
    number: u64,
    current: io::Cursor<Vec<u8>>,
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
        self.stream.unsent.update(|unsent| unsent + bytes.len());
        if self.stream.unsent.get() > LARGEST_OBJECT {
            return Err(TOO_LARGE.into());
        }
        let line = str::from_utf8(bytes).ok().filter(|line| !line.contains('\0'));
        let line = line.ok_or("the text is not UTF-8; save the file as UTF-8")?;
        self.stream.allowance.update(|left| left.saturating_add(VALUE_OVERHEAD * line.len()));
        let content = line.trim_start_matches(' ');
        let suspicion = match content.as_bytes() {
            [b'#', ..] => None,
            [b'`', b'`', b'`', ..] => Some("found a Markdown code fence; remove it".into()),
            [b'\t', ..] => Some("found a tab; YAML is indented with spaces".into()),
            _ if content.contains("{{") && content.contains("}}") => {
                Some("found a template; render it first, as with `helm template`".into())
            }
            _ => pasted::find(content).map(|name| pasted::advice(&name)),
        };
        let mut suspects = self.stream.suspects.borrow_mut();
        suspects.extend(suspicion.map(|text| (self.number, text)));
        if suspects.len() > SUSPECTS_KEPT {
            suspects.pop_front();
        }
        Ok(())
    }

    fn explain(&self, line: Option<u64>, cause: &str) -> Error {
        let line = line.map(|line| self.stream.lines_before + line);
        let distance = |suspect: u64| line.map_or(u64::MAX, |line| line.abs_diff(suspect));
        // The parser may notice a line late.
        match self.stream.suspects.borrow().iter().min_by_key(|(suspect, _)| distance(*suspect)) {
            Some((suspect, suspicion)) if distance(*suspect) <= 1 => {
                Error::new(&self.stream.file, Some(*suspect), format!("{suspicion} ({cause})"))
            }
            _ => Error::new(&self.stream.file, line, cause),
        }
    }
}

impl Read for Lines<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.stream.is_abandoned.get() {
            return Ok(0);
        }
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.advance().map_err(|cause| {
                let error = Error::new(&self.stream.file, Some(self.number), cause);
                io::Error::other(self.stream.fail::<de::value::Error>(error))
            })?;
        }
        self.current.read(buffer)
    }
}

/// A document that has been sent on. A bare scalar is refused later, when its line is known.
struct Root(Result<(), String>);

impl<'de> Deserialize<'de> for Root {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        let stream = STREAM.with_borrow(Clone::clone).expect("set while reading");
        let started = Cell::new(false);
        let outcome =
            Object { stream: &stream, is_item: false, started: &started }.deserialize(source);
        stream.is_abandoned.set(outcome.is_err() && started.get());
        match outcome {
            Err(_) if !started.get() => Ok(Root(Err(format!("expected {AN_OBJECT}")))),
            outcome => outcome.map(|()| Root(Ok(()))),
        }
    }
}

/// Sends one object, or each item of a list.
#[derive(Clone, Copy)]
struct Object<'a> {
    stream: &'a Stream,
    is_item: bool,
    started: &'a Cell<bool>,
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
        f.write_str(AN_OBJECT)
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.started.set(true);
        while items.next_element_seed(Self { is_item: true, ..self })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.started.set(true);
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
        self.stream.unsent.set(0);
        send(&self.stream.pieces, piece).map_err(|error| self.stream.fail(error))
    }
}
