//! Cleaned text holds no control characters, and is the same in chunks, whole, or read backwards.
#![no_main]

use tend::output::{Capture, Cleaner, Limits, Truncated, clean};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &[u8])| {
    let (chunk_size, max_bytes, raw) = input;
    let text = clean(raw);
    assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));

    let (mut cleaner, mut capture, mut streamed) = (Cleaner::default(), Capture::new(), String::new());
    for chunk in raw.chunks(usize::from(chunk_size) + 1) {
        cleaner.feed(chunk, &mut streamed);
        capture.feed(chunk);
    }
    cleaner.finish(&mut streamed);
    assert_eq!(streamed, text);

    let (_, offset) = capture.since(0, 0);
    assert!(offset <= capture.total_bytes());
    capture.close();
    let excerpt = capture.excerpt(Limits { lines: 9, bytes: max_bytes.into() });
    assert!(excerpt.text.len() <= max_bytes.into());
    assert!(excerpt.binary || text.ends_with(&excerpt.text));
    assert!(excerpt.binary || excerpt.truncated != Truncated::No || excerpt.text == text);
});
