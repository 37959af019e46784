//! No command or output can add an attribute to an envelope or close it.
#![no_main]

use tend::output::clean;
use tend::render::Envelope;

libfuzzer_sys::fuzz_target!(|input: (&str, &[u8])| {
    let (command, output) = input;
    let body = clean(output);
    let text = Envelope::new("pi_context").with("command", command).around(&body);
    let (head, rest) = text.split_once('\n').unwrap();
    assert_eq!((head.matches('"').count(), head.matches(['<', '>']).count()), (2, 2));
    assert!(!head.contains(char::is_control));
    let inside = rest.strip_suffix("\n</pi_context>").unwrap();
    assert!(!inside.to_ascii_lowercase().contains("</pi_context"));
    assert_eq!(inside.replace('\\', ""), body.replace('\\', ""));
});
