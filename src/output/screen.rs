//! What a job that runs in a terminal shows.

use std::num::NonZeroU16;

/// Bounds the grid's memory, whatever size an attached terminal claims.
const MAX_SIDE: u16 = 1000;

pub struct Screen {
    parser: vt100::Parser,
}

impl Screen {
    pub fn new(rows: u16, columns: u16) -> Self {
        Self { parser: vt100::Parser::new(side(rows), side(columns), 0) }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.parser.process(bytes);
    }

    pub fn resize(&mut self, rows: u16, columns: u16) {
        self.parser.set_size(side(rows), side(columns));
    }

    /// The visible text, without the blank rows at the bottom.
    pub fn text(&self) -> String {
        self.parser.screen().contents()
    }

    /// The codes that make a terminal show this screen, with its cursor and input modes.
    pub fn redraw_bytes(&self) -> Vec<u8> {
        self.parser.screen().state_formatted().into_bytes()
    }

    /// Whether the cursor sits after text on its row, as it does at a prompt.
    pub fn cursor_after_text(&self) -> bool {
        let screen = self.parser.screen();
        let (row, column) = screen.cursor_position();
        (0..column)
            .filter_map(|column| screen.cell(row, column))
            .any(|cell| !cell.contents().trim().is_empty())
    }
}

/// At least 2, since a wide character needs two cells.
fn side(cells: u16) -> NonZeroU16 {
    NonZeroU16::new(cells.clamp(2, MAX_SIDE)).unwrap_or(NonZeroU16::MIN)
}
