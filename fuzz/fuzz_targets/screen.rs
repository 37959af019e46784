//! No output and no resize can crash the keeper of a terminal job.
#![no_main]

use tend::output::Screen;

libfuzzer_sys::fuzz_target!(|input: ([u8; 4], &[u8])| {
    let (sides, raw) = input;
    let [rows, columns, new_rows, new_columns] = sides.map(|side| u16::from(side % 12));
    let (before, after) = raw.split_at(raw.len() / 2);
    let mut screen = Screen::new(rows, columns);
    screen.feed(before);
    screen.resize(new_rows, new_columns);
    screen.feed(after);
    screen.cursor_after_text();
    screen.redraw_bytes();
    assert!(!screen.text().contains(|c: char| c.is_control() && c != '\n'));
});
