use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::KeyCode;

use super::meter::Reading;
use super::*;
use crate::job::{EndedBy, Ending, Exit, Host, Input, JobId, Launch, Program, Scope, Timestamp};
use crate::os::Identity;

/// A start in the future makes every running job's time 0.
const START: Timestamp = Timestamp(i64::MAX / 2);

fn job(key: i64, host: Host, session: &str, command: &str) -> Job {
    let us = Identity::current().unwrap();
    let owner = us.to_string().replacen(&us.pid().to_string(), "100", 1).parse().unwrap();
    let scope = Scope::new(owner, host, (!session.is_empty()).then(|| session.to_owned()));
    let program = Program::Script { shell: "sh".into(), login: false, prefix: None, text: command.into() };
    let job = Job::new(scope, Launch::new(program, "/src/shop".into()), us);
    Job { key: JobKey(key), id: JobId::command(key), started_at: START, ..job }
}

fn ended(job: Job, code: i32) -> Job {
    let ending = Ending {
        exit: Some(Exit::Code(code)),
        duration_ms: 75_000,
        ..Ending::since(START, EndedBy::Itself, None)
    };
    Job { ending: Some(ending), ..job }
}

fn task(key: i64, child_session: &str) -> Job {
    let job = job(key, Host::Pi, "first", "find unused routes");
    let task = serde_json::json!({
        "agent": "explore", "prompt": "", "runner": "plugin", "background": true, "rule": "", "depth": 1,
        "root": job.scope.owner, "root_session": "first", "slot": "held", "max_running": 4,
        "child_session": child_session, "isolate": false, "denied": [],
    });
    Job { id: JobId("tsk_a1b2c3d4e5f6".into()), task: serde_json::from_value(task).unwrap(), ..job }
}

fn sample() -> State {
    let mut server = job(2, Host::Pi, "first", "npm run dev");
    server.launch.name = Some("web".into());
    let mut repl = job(6, Host::Shell, "", "python3");
    repl.launch.input = Input::Terminal;
    let mut state = State::default();
    state.set_jobs(vec![
        ended(job(1, Host::Pi, "first", "npm test"), 1),
        server,
        task(3, "child"),
        job(4, Host::Pi, "child", "rg -l '\x1b[2J' src\nls"),
        ended(job(5, Host::Pi, "second", "make"), 0),
        repl,
    ]);
    state
}

fn screen(state: &mut State, log: &str, width: u16, height: u16) -> String {
    let reading = Reading {
        cpu_percent: Some(12),
        memory_bytes: 96 << 20,
        ports: vec![5173],
        cpu_ms: 0,
        at: Instant::now(),
    };
    let readings = Readings::from([(JobKey(2), reading)]);
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    view::fit(terminal.size().unwrap().into(), state);
    terminal.draw(|frame| view::draw(frame, state, &readings, log)).unwrap();
    terminal.backend().to_string()
}

fn press(state: &mut State, keys: &str) -> Option<Action> {
    let code = |key| match key {
        '\n' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        letter => KeyCode::Char(letter),
    };
    keys.chars().fold(None, |_, key| state.press(code(key).into()))
}

fn selected(state: &State) -> i64 {
    state.selected().unwrap().key.0
}

#[test]
fn the_tree_fits_80_by_24() {
    let log = format!("ready in 212 ms\nLocal:\thttp://localhost:5173/\n{}\n", "long ".repeat(20));
    insta::assert_snapshot!(screen(&mut sample(), &log, 80, 24));
}

#[test]
fn with_no_jobs_it_says_how_to_start_one() {
    let mut state = State::default();
    assert_eq!(press(&mut state, "jGx\nfa"), None);
    insta::assert_snapshot!(screen(&mut state, "", 80, 8));
}

#[test]
fn a_search_keeps_the_task_above_a_match() {
    let mut state = sample();
    press(&mut state, "/RG -");
    insta::assert_snapshot!(screen(&mut state, "", 80, 12));
}

#[test]
fn a_thousand_jobs_scroll() {
    let mut state = State::default();
    state.set_jobs((1..=1000).map(|key| job(key, Host::Shell, "", "sleep 60")).collect());
    press(&mut state, "G");
    assert!(screen(&mut state, "", 80, 24).contains("└ bg1000"));
    assert_eq!(state.visible_jobs().count(), 13);
    press(&mut state, "g");
    assert!(screen(&mut state, "", 80, 24).contains("shell  pid 100"));
}

#[test]
fn the_log_scrolls_no_further_than_its_start() {
    let (mut state, log) = (sample(), (1..=50).map(|line| format!("line {line}\n")).collect::<String>());
    press(&mut state, "\ng");
    assert!(screen(&mut state, &log, 80, 8).contains("line 1 "));
    press(&mut state, "j");
    assert!(!screen(&mut state, &log, 80, 8).contains("line 1 "));
}

#[test]
fn any_size_can_be_drawn() {
    for (width, height) in [(1, 0), (1, 1), (3, 4), (20, 2), (300, 100)] {
        assert_eq!(screen(&mut sample(), "日本\tx", width, height).lines().count(), usize::from(height));
    }
}

#[test]
fn the_cursor_skips_headings_and_stays_on_its_job() {
    let mut state = sample();
    let visited: Vec<_> =
        "kjjjjjjk".chars().map(|key| (press(&mut state, &key.to_string()), selected(&state)).1).collect();
    assert_eq!(visited, [2, 3, 4, 1, 5, 6, 6, 5]);
    let mut jobs = state.jobs.clone();
    jobs.push(job(7, Host::Pi, "first", "new"));
    state.set_jobs(jobs);
    assert_eq!(selected(&state), 5);
}

#[test]
fn a_kill_needs_a_yes_and_means_the_job_that_was_asked_about() {
    let mut state = sample();
    assert_eq!(press(&mut state, "xn"), None);
    press(&mut state, "x");
    state.set_jobs(state.jobs[2..].to_vec());
    assert_eq!(press(&mut state, "y"), Some(Action::Kill(JobKey(2))));
}

#[test]
fn only_a_terminal_job_is_attached() {
    let mut state = sample();
    assert_eq!(press(&mut state, "a"), None);
    assert!(state.message.as_ref().unwrap().contains("--tty"));
    assert_eq!(press(&mut state, "Ga"), Some(Action::Attach(JobKey(6))));
}
