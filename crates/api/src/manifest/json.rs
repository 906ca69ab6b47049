//! Splits a stream of JSON values into documents, holding about one object at a time.

use std::io::Read;

use serde::de::{DeserializeOwned, IgnoredAny};
use windlass_core::object::Name;

use super::document::TypeMeta;
use super::{Document, Error, LARGEST_OBJECT, Piece, Pieces, TOO_LARGE, pasted, send};
use crate::kinds::without_position;

/// Stops at anything that does not start as JSON, and then returns how many lines it has consumed
/// and what it has read ahead.
pub(super) fn split(
    file: &Name,
    source: &mut dyn Read,
    pieces: &Pieces,
) -> Result<Option<(u64, Vec<u8>)>, Error> {
    let mut window = Window { file, source, bytes: Vec::new(), start: 0, line: 1, next: 0 };
    loop {
        window.release();
        let Some(first) = window.peek()? else { return Ok(None) };
        let opening = window.next - window.start;
        window.next += 1;
        // YAML's flow style also starts with a bracket, but seldom quotes its keys.
        match (first, window.peek()?) {
            (b'{', Some(b'"')) => window.object(opening, pieces)?,
            (b'[', Some(b'{' | b']')) => window.items(&TypeMeta::default(), pieces)?,
            _ => return Ok(Some((window.line - 1, window.bytes.split_off(window.start)))),
        }
    }
}

struct Window<'a> {
    file: &'a Name,
    source: &'a mut dyn Read,
    bytes: Vec<u8>,
    /// The first byte that is still needed, and its line.
    start: usize,
    line: u64,
    /// The first byte that has not been parsed.
    next: usize,
}

impl Window<'_> {
    /// Reads a top-level object, which is a list if it has items. Its brace is `opening` bytes in.
    fn object(&mut self, opening: usize, pieces: &Pieces) -> Result<(), Error> {
        self.release_to(self.start + opening);
        let (line, mut types, mut is_list) = (self.line, TypeMeta::default(), false);
        loop {
            if self.peek()? == Some(b'}') {
                return Err(self.error(self.next, "trailing comma"));
            }
            let key: String = self.value()?;
            self.expect(b":")?;
            match &*key {
                "apiVersion" => types.api_version = self.value()?,
                "kind" => types.kind = self.value()?,
                "items" if self.peek()? == Some(b'[') => {
                    self.next += 1;
                    self.items(&types, pieces)?;
                    is_list = true;
                }
                _ => drop(self.value::<IgnoredAny>()?),
            }
            if self.expect(b",}")? == b'}' {
                break;
            }
        }
        let document = Document { line, ..self.document()? }.typed(types);
        send(pieces, if is_list { Piece::List(document) } else { Piece::Whole(document) })
    }

    /// Reads an array from after its opening bracket. `list` is what is known of the list so far.
    fn items(&mut self, list: &TypeMeta, pieces: &Pieces) -> Result<(), Error> {
        if self.peek()? == Some(b']') {
            self.next += 1;
            return Ok(());
        }
        loop {
            if self.peek()? == Some(b']') {
                return Err(self.error(self.next, "trailing comma"));
            }
            self.release();
            let mut types: TypeMeta = self.value()?;
            if let (None, Some(kind)) = (&types.kind, &list.kind) {
                types.kind = kind.strip_suffix("List").map(str::to_owned);
                types.api_version = types.api_version.or(list.api_version.clone());
            }
            send(pieces, Piece::Item(self.document()?.typed(types)))?;
            self.release();
            if self.expect(b",]")? == b']' {
                return Ok(());
            }
        }
    }

    /// What has been parsed since the last release.
    fn document(&self) -> Result<Document, Error> {
        let json = str::from_utf8(&self.bytes[self.start..self.next]).map_err(|error| {
            self.error(self.start + error.valid_up_to(), "the text is not UTF-8")
        })?;
        let (file, line) = (self.file.clone(), self.line);
        Ok(Document { file, line, json: json.into(), ..Document::default() })
    }

    fn value<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        loop {
            let rest = &self.bytes[self.next..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<T>();
            let (parsed, length) = (values.next(), values.byte_offset());
            // A number at the very end of the window may go on.
            let cut_short = match &parsed {
                Some(Ok(_)) => length == rest.len(),
                Some(Err(error)) => error.is_eof(),
                None => true,
            };
            if cut_short && self.read_more()? {
                continue;
            }
            return match parsed {
                Some(Ok(value)) => {
                    self.next += length;
                    Ok(value)
                }
                Some(Err(error)) if !error.is_eof() => Err(self.syntax_error(&error)),
                _ => Err(self.truncated()),
            };
        }
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Result<Option<u8>, Error> {
        loop {
            match self.bytes.get(self.next).copied() {
                Some(byte) if byte.is_ascii_whitespace() => self.next += 1,
                Some(byte) => return Ok(Some(byte)),
                None if self.read_more()? => {}
                None => return Ok(None),
            }
        }
    }

    fn expect(&mut self, choices: &[u8]) -> Result<u8, Error> {
        let byte = self.peek()?.ok_or_else(|| self.truncated())?;
        if !choices.contains(&byte) {
            let choices: Vec<_> = choices.iter().map(|c| format!("`{}`", char::from(*c))).collect();
            return Err(self.error(self.next, &format!("expected {}", choices.join(" or "))));
        }
        self.next += 1;
        Ok(byte)
    }

    fn release(&mut self) {
        self.release_to(self.next);
    }

    fn release_to(&mut self, position: usize) {
        self.line = self.line_of(position);
        self.start = position;
    }

    /// False at the end of the input.
    fn read_more(&mut self) -> Result<bool, Error> {
        const CHUNK: u64 = 1 << 20;
        if self.bytes.len() - self.start > LARGEST_OBJECT {
            return Err(self.error(self.start, TOO_LARGE));
        }
        self.bytes.drain(..self.start);
        self.next -= std::mem::take(&mut self.start);
        let read = self.source.take(CHUNK).read_to_end(&mut self.bytes);
        Ok(read.map_err(|error| Error::new(self.file, None, error))? > 0)
    }

    fn line_of(&self, position: usize) -> u64 {
        self.line + memchr::memchr_iter(b'\n', &self.bytes[self.start..position]).count() as u64
    }

    fn truncated(&self) -> Error {
        self.error(self.bytes.len(), "the JSON ends in the middle of an object")
    }

    fn syntax_error(&self, error: &serde_json::Error) -> Error {
        let lines = self.bytes[self.next..].split_inclusive(|byte| *byte == b'\n');
        let line_start: usize = lines.take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
        let position = self.next + line_start + error.column().saturating_sub(1);
        self.error(position.min(self.bytes.len()), &without_position(error))
    }

    fn error(&self, position: usize, cause: &str) -> Error {
        let character = &self.bytes[position..self.bytes.len().min(position + 3)];
        let cause = pasted::find(&String::from_utf8_lossy(character))
            .map_or_else(|| cause.to_owned(), |name| pasted::advice(&name));
        Error::new(self.file, Some(self.line_of(position)), cause)
    }
}
