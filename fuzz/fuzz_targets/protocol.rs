//! Any bytes decode without a crash, to the same frames however they are cut.
#![no_main]

use tend::protocol::host::Envelope;
use tend::protocol::keeper::ToKeeper;
use tend::protocol::{Decoder, Frame};

fn frames(raw: &[u8], chunk_size: usize) -> Vec<Frame<serde_json::Value>> {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    for chunk in raw.chunks(chunk_size) {
        decoder.feed(chunk);
        frames.extend(std::iter::from_fn(|| decoder.next_frame()).map(|frame| match frame {
            // How much of a refused message is quoted depends on how much has arrived.
            Frame::Malformed { cause, .. } => Frame::Malformed { line: Vec::new(), cause },
            frame => frame,
        }));
    }
    frames
}

libfuzzer_sys::fuzz_target!(|raw: &[u8]| {
    assert_eq!(frames(raw, raw.len() % 7 + 1), frames(raw, usize::MAX));
    let (mut supervisor, mut keeper) = (Decoder::default(), Decoder::default());
    supervisor.feed(raw);
    keeper.feed(raw);
    while supervisor.next_frame::<Envelope>().is_some() {}
    while keeper.next_frame::<ToKeeper>().is_some() {}
});
