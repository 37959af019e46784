//! Folds the raw bytes of one line into the text that it ends up showing.
//!
//! No state crosses a newline, so lines can be cleaned in any order, and an escape sequence that is
//! never closed swallows one line at most.

const ESCAPE: u8 = 0x1b;
/// vte stores the body of an OSC string without a limit, so one this long is closed and reopened.
const MAX_STRING_BYTES: usize = 64 << 10;
/// Bounds how much text one cursor movement can add.
const MAX_COLUMNS: usize = 256;

#[derive(Default)]
pub(super) struct Line {
    parser: vte::Parser,
    frame: Frame,
    /// The start of a character whose rest has not arrived. vte can drop the byte after a split
    /// character, so it is only given whole ones.
    split_character: Vec<u8>,
    string_bytes: usize,
}

impl Line {
    /// Adds bytes that hold no newline.
    pub fn feed(&mut self, mut bytes: &[u8]) {
        while !self.split_character.is_empty() {
            let Some((&next, rest)) = bytes.split_first() else { return };
            let mut joined = std::mem::take(&mut self.split_character);
            joined.push(next);
            self.decode(&joined);
            bytes = rest;
        }
        self.decode(bytes);
    }

    fn decode(&mut self, bytes: &[u8]) {
        if let Ok(text) = str::from_utf8(bytes) {
            return self.interpret(text);
        }
        let (whole, split) = bytes.split_at(bytes.len() - split_character_len(bytes));
        for chunk in whole.utf8_chunks() {
            self.interpret(chunk.valid());
            if !chunk.invalid().is_empty() {
                self.frame.odd_bytes += chunk.invalid().len();
                self.interpret("\u{fffd}");
            }
        }
        self.split_character.extend(split);
    }

    /// Copies runs of plain text, and leaves only escape sequences to vte, which is slower.
    fn interpret(&mut self, mut text: &str) {
        while !text.is_empty() {
            if self.frame.in_sequence {
                text = &text[self.parse_sequence(text)..];
                continue;
            }
            let (run, rest) = text.split_at(plain_len(text.as_bytes()));
            self.frame.write(run);
            let mut characters = rest.chars();
            text = match characters.next() {
                Some('\x1b') => {
                    self.frame.in_sequence = true;
                    rest
                }
                Some(character) => {
                    self.frame.take(character);
                    characters.as_str()
                }
                None => rest,
            };
        }
    }

    /// Returns how many bytes vte took before the sequence ended.
    fn parse_sequence(&mut self, text: &str) -> usize {
        self.frame.acted = false;
        let taken = self.parser.advance_until_terminated(&mut self.frame, text.as_bytes());
        let inside_string = self.frame.in_sequence && !self.frame.acted && !text.contains(['\x1b', '\x07']);
        self.string_bytes = if inside_string { self.string_bytes + taken } else { 0 };
        if self.string_bytes > MAX_STRING_BYTES {
            self.parser.advance(&mut self.frame, b"\x1b]");
            self.string_bytes = 0;
        }
        taken
    }

    /// Marks the end of the bytes: a character that is still split will never be whole.
    pub fn close(&mut self) {
        if !self.split_character.is_empty() {
            self.frame.odd_bytes += self.split_character.len();
            self.split_character.clear();
            self.interpret("\u{fffd}");
        }
    }

    pub fn reset(&mut self) {
        if std::mem::take(&mut self.frame.in_sequence) {
            // CAN ends any sequence, and costs less than a new parser.
            self.parser.advance(&mut self.frame, b"\x18");
        }
        self.string_bytes = 0;
        self.split_character.clear();
        self.clear_text();
        self.frame.returned = false;
        self.frame.redrawn = false;
        self.frame.odd_bytes = 0;
    }

    pub fn clear_text(&mut self) {
        self.frame.text.clear();
        self.frame.cursor = 0;
    }

    pub fn text(&self) -> &str {
        &self.frame.text
    }

    /// Whether the line was started afresh, so that earlier bytes have no part in its text.
    pub fn was_redrawn(&self) -> bool {
        self.frame.redrawn
    }

    /// How many bytes were NUL or not UTF-8.
    pub fn odd_bytes(&self) -> usize {
        self.frame.odd_bytes
    }
}

/// What a line shows. Writing after a move to the left replaces all that was to the right, so a
/// short frame never shows the end of a longer one.
#[derive(Default)]
struct Frame {
    text: String,
    cursor: usize,
    /// The cursor was sent to the first column and has not moved since.
    returned: bool,
    redrawn: bool,
    /// False only while vte is known to be between sequences.
    in_sequence: bool,
    /// The parser passed something on, so it is not inside a string.
    acted: bool,
    odd_bytes: usize,
}

impl Frame {
    fn write(&mut self, text: &str) {
        if !text.is_empty() {
            self.erase_to_end();
            self.text.push_str(text);
            self.cursor = self.text.len();
        }
    }

    fn take(&mut self, character: char) {
        match character {
            '\r' => self.carriage_return(),
            '\x08' => self.left(1),
            '\0' => {
                self.odd_bytes += 1;
                self.write("␀");
            }
            _ if character.is_control() && character != '\t' => {}
            _ => self.write(character.encode_utf8(&mut [0; 4])),
        }
    }

    fn erase_to_end(&mut self) {
        self.text.truncate(self.cursor);
        self.redrawn |= std::mem::take(&mut self.returned);
    }

    fn carriage_return(&mut self) {
        self.cursor = 0;
        self.returned = true;
    }

    fn left(&mut self, columns: usize) {
        let passed = self.text[..self.cursor].char_indices().rev().take(columns).last();
        self.cursor = passed.map_or(self.cursor, |(index, _)| index);
    }

    fn right(&mut self, columns: usize) {
        self.returned &= columns == 0;
        for _ in 0..columns.min(MAX_COLUMNS) {
            match self.text[self.cursor..].chars().next() {
                Some(passed) => self.cursor += passed.len_utf8(),
                None => self.write(" "),
            }
        }
    }
}

impl vte::Perform for Frame {
    fn print(&mut self, character: char) {
        self.acted = true;
        self.take(character);
    }

    fn execute(&mut self, byte: u8) {
        self.print(char::from(byte));
    }

    fn terminated(&self) -> bool {
        !self.in_sequence
    }

    fn esc_dispatch(&mut self, _intermediates: &[u8], _ignore: bool, _action: u8) {
        self.in_sequence = false;
    }

    fn csi_dispatch(&mut self, params: &vte::Params, intermediates: &[u8], _ignore: bool, action: char) {
        self.in_sequence = false;
        let argument = params.iter().next().map_or(0, |param| usize::from(param[0]));
        match (action, intermediates) {
            ('K', []) if argument == 0 => self.erase_to_end(),
            ('K', []) => {
                self.carriage_return();
                self.erase_to_end();
            }
            ('G', []) => {
                self.carriage_return();
                self.right(argument.saturating_sub(1));
            }
            ('C', []) => self.right(argument.max(1)),
            ('D', []) => self.left(argument.max(1)),
            _ => {}
        }
    }
}

/// How many bytes come before the first that may start a control character.
fn plain_len(bytes: &[u8]) -> usize {
    let is_special =
        |&byte: &u8| (byte < b' ') & (byte != b'\n') & (byte != b'\t') | (byte == 0x7f) | (byte == 0xc2);
    // No early exit within a block, so that the compiler can use vector instructions.
    let is_clear = |block: &&[u8; 16]| !block.iter().fold(false, |found, byte| found | is_special(byte));
    let clear = bytes.as_chunks().0.iter().take_while(is_clear).count() * 16;
    bytes[clear..].iter().position(is_special).map_or(bytes.len(), |found| clear + found)
}

/// Whether cleaning would leave these bytes as they are, given that they are UTF-8.
pub(super) fn is_plain(mut bytes: &[u8]) -> bool {
    loop {
        match &bytes[plain_len(bytes)..] {
            [] => return true,
            [0xc2, 0xa0..=0xff, rest @ ..] => bytes = rest,
            _ => return false,
        }
    }
}

fn split_character_len(bytes: &[u8]) -> usize {
    let is_split = |end: &[u8]| {
        str::from_utf8(end).is_err_and(|error| error.valid_up_to() == 0 && error.error_len().is_none())
    };
    (1..=bytes.len().min(3)).find(|len| is_split(&bytes[bytes.len() - len..])).unwrap_or(0)
}

/// How many bytes at the end are the start of a character or of a colour or cursor code.
pub(super) fn unfinished_len(bytes: &[u8]) -> usize {
    match memchr::memrchr(ESCAPE, bytes).map(|at| &bytes[at + 1..]) {
        Some([]) => 1,
        Some([b'[', params @ ..]) if params.iter().all(|byte| (0x20..0x40).contains(byte)) => {
            params.len() + 2
        }
        _ => split_character_len(bytes),
    }
}

/// Drops what may be the rest of a character or code from bytes that were cut at an arbitrary place.
pub(super) fn skip_severed(bytes: &[u8]) -> &[u8] {
    let code = bytes.iter().take(32).position(|&byte| byte == ESCAPE);
    let continuation = bytes.iter().take(3).take_while(|byte| (0x80..0xc0).contains(*byte)).count();
    &bytes[code.unwrap_or(continuation)..]
}
