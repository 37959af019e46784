use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;

const ALL: Limits = Limits { lines: usize::MAX, bytes: usize::MAX };

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("log");
    (folder, path)
}

fn captured(bytes: &[u8]) -> Capture {
    let mut capture = Capture::new();
    capture.feed(bytes);
    capture.close();
    capture
}

fn numbers(range: std::ops::RangeInclusive<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

#[test]
fn cleaning_shows_what_a_line_ends_up_as() {
    let cases: [(&[u8], &str); 14] = [
        (b"plain\ttext\n\n", "plain\ttext\n\n"),
        (b"\x1b[1;32mok\x1b[0m\r\n", "ok\n"),
        (b"10%\r50%\r100%\n", "100%\n"),
        (b"downloading\rdone\r", "done"),
        (b"spin\r\x1b[K\nnext", "\nnext"),
        (b"a\x1b[2K\x1b[1Gb", "b"),
        (b"wait |\x08/\x08-\x08ok", "wait ok"),
        (b"a\x1b[3Cb", "a   b"),
        (b"\x1b]8;;http://x\x1b\\link\x1b]8;;\x07", "link"),
        (b"\x1b]0;never closed\nstill here", "\nstill here"),
        (b"caf\xe9 \x85!", "caf\u{fffd} \u{fffd}!"),
        (b"cut \xe2\x82", "cut \u{fffd}"),
        (b"a\0b\x07\x7f\xc2\x9bc", "a␀bc"),
        ("§ € 日本".as_bytes(), "§ € 日本"),
    ];
    for (raw, text) in cases {
        assert_eq!(clean(raw), text);
        assert_eq!(captured(raw).excerpt(ALL).text, text);
    }
}

#[test]
fn a_huge_line_or_string_is_not_held_in_memory() {
    let (mut cleaner, mut text) = (Cleaner::default(), String::new());
    (0..100).for_each(|_| cleaner.feed(&[b'x'; 10_000], &mut text));
    assert!(cleaner.unfinished().len() < 200_000);
    assert_eq!(text.len() + cleaner.unfinished().len(), 1_000_000);
    assert_eq!(clean(&[b"a\x1b]1337;", &[b'x'; 300_000][..], b"\x07b"].concat()), "ab");
}

#[test]
fn plain_hides_nothing_and_moves_nothing() {
    assert_eq!(plain("rm x\r\x1b[2Kls\n\ty\u{202e}\n"), "rm x\\r\\e[2Kls\\n y\\u{202e}");
}

#[test]
fn an_excerpt_says_which_lines_it_has_and_why() {
    let capture = captured(numbers(1..=5000).as_bytes());
    let by_lines = capture.excerpt(Limits { lines: 2000, bytes: 50_000 });
    assert_eq!(by_lines.text, numbers(3001..=5000));
    assert_eq!((by_lines.first_line, by_lines.last_line, by_lines.total_lines), (3001, 5000, Some(5000)));
    assert_eq!(by_lines.truncated, Truncated::Lines);
    let by_bytes = capture.excerpt(Limits { lines: 2000, bytes: 12 });
    assert_eq!((by_bytes.text.as_str(), by_bytes.truncated), ("4999\n5000\n", Truncated::Bytes));
    assert_eq!(capture.excerpt(Limits { lines: 5000, bytes: 50_000 }).truncated, Truncated::No);
    assert_eq!(captured(b"").excerpt(ALL), Excerpt { total_lines: Some(0), ..Excerpt::default() });
}

#[test]
fn a_last_line_over_the_limit_is_cut_between_characters() {
    let excerpt = captured("€".repeat(100_000).as_bytes()).excerpt(Limits { lines: 10, bytes: 10 });
    assert_eq!((excerpt.text.as_str(), excerpt.last_line_partial), ("€€€", true));
    assert_eq!(excerpt.last_line_bytes, Some(300_000));
    assert_eq!(captured(b"a\nlong\n").excerpt(Limits { lines: 9, bytes: 2 }).last_line_bytes, Some(4));
}

#[test]
fn a_long_progress_line_hides_nothing_before_it() {
    let frames: String = (0..60_000).map(|step| format!("\r\x1b[32m{step}\x1b[0m")).collect();
    let excerpt =
        captured(format!("start\n{frames}\nend\n").as_bytes()).excerpt(Limits { lines: 9, bytes: 99 });
    assert_eq!((excerpt.text.as_str(), excerpt.truncated), ("start\n59999\nend\n", Truncated::No));
}

#[test]
fn binary_data_is_flagged_and_the_text_around_it_stays() {
    let limits = Limits { lines: 2000, bytes: 50_000 };
    let zeros = captured(&[0; 900_000]).excerpt(limits);
    assert_eq!((zeros.text.as_str(), zeros.binary), ("", true));
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(8000).collect();
    let mixed = captured(&[b"before\n", &noise[..], b"\nafter\n"].concat()).excerpt(limits);
    assert_eq!((mixed.text.as_str(), mixed.binary), ("before\n[binary data]\nafter\n", true));
}

#[test]
fn binary_data_is_flagged_when_a_line_of_text_follows_a_flood_of_it() {
    let excerpt =
        captured(&[&[0; 900_000][..], b"\ndone\n"].concat()).excerpt(Limits { lines: 9, bytes: 99 });
    assert_eq!((excerpt.text.as_str(), excerpt.binary), ("done\n", true));
}

#[test]
fn half_a_character_or_code_waits_for_its_rest() {
    let mut capture = Capture::new();
    capture.feed(b"a\xe2\x82");
    assert_eq!(capture.since(0, 99), ("a".into(), 1));
    capture.feed(b"\xac\x1b[3");
    assert_eq!(capture.since(1, 99), ("€".into(), 4));
    capture.feed(b"1mb");
    assert_eq!(capture.since(4, 99), ("b".into(), 10));
}

#[test]
fn a_log_has_everything_from_the_first_byte() {
    let (_folder, path) = scratch();
    let (mut capture, output) = (Capture::new(), numbers(1..=400_000));
    for chunk in output.as_bytes().chunks(65_536) {
        capture.feed(chunk);
        if capture.needs_log() {
            capture.start_log(&path, 1 << 30);
        }
    }
    assert!(std::fs::read(&path).unwrap() == output.as_bytes());
    assert_eq!(capture.excerpt(Limits { lines: 1, bytes: 99 }).text, "400000\n");
}

#[test]
fn without_a_log_the_latest_output_is_still_there() {
    let mut capture = Capture::new();
    capture.start_log("/dev/null/log".as_ref(), 1 << 30);
    numbers(1..=600_000).as_bytes().chunks(65_536).for_each(|chunk| capture.feed(chunk));
    assert!(capture.log_error().is_some() && !capture.needs_log());
    let excerpt = capture.excerpt(Limits { lines: 2, bytes: 99 });
    assert_eq!((excerpt.text.as_str(), excerpt.first_line), ("599999\n600000\n", 599_999));
}

#[test]
fn a_log_is_private_and_follows_no_link() {
    let (folder, path) = scratch();
    let victim = folder.path().join("victim");
    std::fs::write(&victim, "mine").unwrap();
    symlink(&victim, &path).unwrap();
    assert!(CappedLog::open_append(&path, 4096).is_err());
    CappedLog::create(&path, 4096).unwrap().append(b"output");
    assert_eq!(std::fs::read(&victim).unwrap(), b"mine");
    assert_eq!(path.symlink_metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn writers_of_one_log_share_its_cap() {
    let (_folder, path) = scratch();
    let mut logs = [(); 2].map(|()| CappedLog::open_append(&path, 4096).unwrap());
    (0..2000).for_each(|turn| logs[turn % 2].append(b"123456789\n"));
    assert!(path.metadata().unwrap().len() <= 4096);
    assert_eq!(tail(&path, ALL, 0, None).unwrap().1, 20_000);
}

#[test]
fn tail_filters_and_goes_on_where_it_stopped() {
    let (_folder, path) = scratch();
    let mut log = CappedLog::create(&path, 4096).unwrap();
    log.append(b"ok 1\n\x1b[31merror\x1b[0m 2\nok 3\n");
    let (errors, offset) = tail(&path, ALL, 0, Some(&pattern("^error ").unwrap())).unwrap();
    assert_eq!(errors.text, "error 2\n");
    log.append(numbers(1..=5000).as_bytes());
    let (flood, offset) = tail(&path, ALL, offset, None).unwrap();
    assert!(flood.text.starts_with("1\n2\n") && flood.text.contains(" bytes omitted]\n"));
    log.append(b"new\n");
    assert_eq!(tail(&path, ALL, offset, None).unwrap().0.text, "new\n");
}

fn watched(pattern: &str, chunks: &[&str]) -> Matches {
    let mut watch = Watch::new(pattern).unwrap();
    chunks.iter().for_each(|chunk| _ = watch.feed(chunk.as_bytes()));
    watch.take()
}

#[test]
fn a_watch_gives_cleaned_matches_with_context() {
    let matches = watched("^error", &["1\n2\n3\n\x1b[31mer", "r", "or\x1b[0m: x\n4\n", "5\n6\n"]);
    assert_eq!(matches.text(), "2\n3\nerror: x\n4\n5\n");
    assert_eq!(watched(r"a\s+b", &["a\nb\n"]), Matches::default());
}

#[test]
fn a_prompt_matches_once_before_its_line_ends() {
    assert_eq!(watched("Port", &["Port: "]).text(), "Port: \n");
    assert_eq!(watched("Port", &["Port: ", "80", "80\n"]).text(), "Port: 8080\n");
}

#[test]
fn a_flood_of_matches_is_bounded() {
    let matches =
        watched("y", &[&format!("{}y{}\n", "x".repeat(5000), "z".repeat(5000)), &"y\n".repeat(9000)]);
    assert!(matches.more && matches.text().len() < 1000 && matches.found[0].line.contains("xyz"));
}

#[test]
fn a_bad_pattern_is_refused_with_its_cause() {
    for (text, cause) in
        [("(", "unclosed group"), ("", "empty"), (&"a".repeat(4097), "4096"), ("(a{999}){999}", "size limit")]
    {
        assert!(Watch::new(text).err().unwrap().to_string().contains(cause), "{cause}");
    }
}

#[test]
fn a_screen_shows_what_a_terminal_would() {
    let mut screen = Screen::new(5, 20);
    screen.feed(b"old\x1b[2J\x1b[Hone\r\n");
    assert!(!screen.cursor_after_text());
    screen.feed(b">>> ");
    assert!(screen.cursor_after_text());
    let mut copy = Screen::new(5, 20);
    copy.feed(&screen.redraw_bytes());
    assert_eq!((screen.text().as_str(), copy.text().as_str()), ("one\n>>> ", "one\n>>> "));
}

/// Text with codes, control bytes and broken characters in it.
fn raw_output() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] = &[
        b"\n",
        b"\n",
        b"\r",
        b"a",
        b"word ",
        b"\x08",
        b"\x1b",
        b"\x1b[",
        b"31m",
        b"K",
        b"2G",
        b"D",
        b"]",
        b"\x07",
        b"\xc3\xa9",
        b"\xe2\x82\xac",
        b"\xf0\x9f\x98\x80",
        b"\xe2",
        b"\x82",
        b"\xc2",
        b"\0",
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..80).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn chunks_make_no_difference_to_cleaning(raw in raw_output(), size in 1..9usize) {
        let (mut cleaner, mut text) = (Cleaner::default(), String::new());
        raw.chunks(size).for_each(|chunk| cleaner.feed(chunk, &mut text));
        cleaner.finish(&mut text);
        prop_assert_eq!(&text, &clean(&raw));
        prop_assert!(!text.contains(|c: char| c.is_control() && c != '\n' && c != '\t'));
        prop_assert_eq!(clean(text.as_bytes()), text);
    }

    #[test]
    fn an_excerpt_is_the_end_of_the_cleaned_text(raw in raw_output(), lines in 0..9usize, bytes in 0..99usize) {
        let (excerpt, text) = (captured(&raw).excerpt(Limits { lines, bytes }), clean(&raw));
        prop_assert!(excerpt.text.len() <= bytes && excerpt.text.lines().count() <= lines);
        if !excerpt.binary {
            prop_assert!(text.ends_with(&excerpt.text));
            prop_assert!(excerpt.truncated != Truncated::No || excerpt.text == text);
        }
    }

    #[test]
    fn a_capped_log_accounts_for_every_byte(cap in 1024..5000u64, sizes in prop::collection::vec(1..3000usize, 1..12)) {
        let (_folder, path) = scratch();
        let (mut log, mut output) = (CappedLog::create(&path, cap).unwrap(), String::new());
        let mut follower = LogReader::open(&path, 0).unwrap();
        for size in sizes {
            let chunk: String = (output.len()..output.len() + size).map(|at| char::from(b'a' + (at % 23) as u8)).collect();
            log.append(chunk.as_bytes());
            output += &chunk;
            let mut followed = String::new();
            follower.read_to_string(&mut followed).unwrap();
            prop_assert_eq!(follower.offset(), output.len() as u64);
            prop_assert!(followed == chunk || followed.contains("omitted"));
        }
        let file = std::fs::read_to_string(&path).unwrap();
        prop_assert!(file.len() as u64 <= cap);
        if output.len() as u64 <= cap {
            prop_assert_eq!(file, output);
        } else {
            let (start, rest) = file.split_once("\n[tend: ").unwrap();
            let (omitted, end) = rest.split_once(" bytes omitted]\n").unwrap();
            prop_assert!(output.starts_with(start) && output.ends_with(end) && end.len() as u64 >= cap / 4);
            prop_assert_eq!(start.len() + omitted.parse::<usize>().unwrap() + end.len(), output.len());
        }
    }

    #[test]
    fn a_watch_finds_the_lines_that_match(text in "[ab\n]{0,40}", size in 1..9usize) {
        let (text, mut watch) = (text + "\n", Watch::new("ab").unwrap());
        text.as_bytes().chunks(size).for_each(|chunk| _ = watch.feed(chunk));
        let found: Vec<_> = watch.take().found.into_iter().map(|found| found.line).collect();
        let expected: Vec<_> = text.lines().filter(|line| line.contains("ab")).take(10).collect();
        prop_assert_eq!(found, expected);
    }
}
