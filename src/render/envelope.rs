//! The tagged blocks that a model reads. Nothing inside one can close it or add an attribute.

use std::fmt::{Display, Write};

pub struct Envelope {
    tag: &'static str,
    attributes: String,
}

impl Envelope {
    pub fn new(tag: &'static str) -> Self {
        Self { tag, attributes: String::new() }
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        let _ = write!(self.attributes, " {name}=\"");
        for character in value.to_string().chars() {
            match character {
                '&' => self.attributes.push_str("&amp;"),
                '<' => self.attributes.push_str("&lt;"),
                '>' => self.attributes.push_str("&gt;"),
                '"' => self.attributes.push_str("&quot;"),
                control if control.is_control() => drop(write!(self.attributes, "&#{};", u32::from(control))),
                other => self.attributes.push(other),
            }
        }
        self.attributes.push('"');
        self
    }

    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// `body` has been cleaned of escape codes already.
    pub fn around(&self, body: &str) -> String {
        format!("{}\n{}\n{}", self.opening(), self.inert(body), self.closing())
    }

    pub fn opening(&self) -> String {
        format!("<{}{}>", self.tag, self.attributes)
    }

    pub fn closing(&self) -> String {
        format!("</{}>", self.tag)
    }

    /// A body, or whole lines of one, with only the closing tag changed.
    pub fn inert(&self, body: &str) -> String {
        let closes = |rest: &str| {
            rest.trim_start().get(..self.tag.len()).is_some_and(|name| name.eq_ignore_ascii_case(self.tag))
        };
        let mut pieces = body.split("</");
        let mut text = pieces.next().unwrap_or_default().to_owned();
        text.extend(pieces.flat_map(|piece| [if closes(piece) { "<\\/" } else { "</" }, piece]));
        text
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const HOSTILE: &str = r#"(</pi_context>|</PI_Context >|<|/|"|&|>|\n|\x1b|pi_context|é| ){0,12}"#;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn nothing_breaks_out(value in HOSTILE, body in HOSTILE) {
            let text = Envelope::new("pi_context").with("command", &value).around(&body);
            let (head, rest) = text.split_once('\n').unwrap();
            prop_assert_eq!((head.matches('"').count(), head.matches(['<', '>', '\x1b']).count()), (2, 2));
            prop_assert_eq!(rest.to_lowercase().matches("</pi_context").count(), 1);
            prop_assert_eq!(rest.replace("<\\/", "</"), format!("{body}\n</pi_context>"));
        }
    }
}
