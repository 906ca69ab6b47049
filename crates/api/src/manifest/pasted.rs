//! Characters that web pages and word processors put in place of the ones that were typed. YAML
//! takes them for ordinary text, so they change the meaning without a syntax error.

fn space(character: char) -> Option<&'static str> {
    match character {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a non-breaking space"),
        '\u{200b}'..='\u{200f}' | '\u{2060}' | '\u{feff}' => Some("a zero-width character"),
        '\u{2000}'..='\u{200a}' | '\u{205f}' | '\u{3000}' => Some("a typographic space"),
        _ => None,
    }
}

fn punctuation(character: char) -> Option<&'static str> {
    match character {
        '\u{2018}'..='\u{201f}' => Some("a curly quote"),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some("a typographic dash"),
        _ => None,
    }
}

fn named(character: char, name: Option<&str>) -> Option<String> {
    Some(format!("{} (U+{:04X})", name?, u32::from(character)))
}

/// Names the first such character in `text`.
pub(super) fn find(text: &str) -> Option<String> {
    if text.is_ascii() {
        return None;
    }
    text.chars().find_map(|c| named(c, space(c).or(punctuation(c))))
}

/// The same for a message in which serde has escaped the text that it quotes.
pub(super) fn find_escaped(message: &str) -> Option<String> {
    message.split("\\u{").skip(1).find_map(|rest| {
        let code = u32::from_str_radix(rest.split_once('}')?.0, 16).ok()?;
        char::from_u32(code).and_then(|c| named(c, space(c)))
    })
}

pub(super) fn advice(name: &str) -> String {
    format!("found {name}, as in text pasted from a web page; retype it as plain ASCII")
}
