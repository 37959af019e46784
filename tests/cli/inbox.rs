//! The supervisor, as a plugin sees it: results, notices, sessions and its own crash.

use serde_json::{Value, json};
use tend::protocol::{Connection, SupervisorClient};

use crate::support::{Home, Plugin, free_port};

fn text(result: &Value) -> &str {
    result["text"].as_str().unwrap()
}

#[test]
fn another_major_version_and_a_malformed_request_are_errors_and_the_rest_goes_on() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let hello =
        |version: &str| json!({"type": "hello", "version": version, "host": "pi", "interactive": false});
    assert!(plugin.ask(hello("1.9.0"))["notes"][0].as_str().unwrap().contains("1.9.0"));
    let oversized = plugin.bash(&"x".repeat(tend::job::limits::MESSAGE_BYTES), json!({}));
    for (request, cause) in
        [(hello("2.0.0"), "2.0.0"), (json!({"type": "dance"}), "dance"), (oversized, "above the limit")]
    {
        let id = plugin.send(request);
        assert!(plugin.reply(id)["error"].as_str().unwrap().contains(cause));
    }
    assert_eq!(text(&plugin.run("echo fine")), "fine\n");
}

#[test]
fn the_socket_starts_no_command() {
    let home = Home::new();
    let plugin = Plugin::start(&home);
    let mut socket: Connection = SupervisorClient::connect(home.owner, &home.state()).unwrap().connection;
    socket.send(&plugin.bash("touch ran", json!({"id": 1, "session": "one"})));
    assert!(format!("{:?}", socket.receive::<Value>(None)).contains("the socket starts nothing"));
}

#[test]
fn results_that_end_together_come_merged_and_stay_until_confirmed() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let ids: Vec<String> =
        (0..5).map(|n| plugin.run_in_background(&format!("echo '</pi_context> {n}'; exit {n}"))).collect();
    ids.iter().for_each(|id| drop(home.wait(id)));
    plugin.event(|event| event["type"] == "wake");
    let discarded = plugin.ask(json!({"type": "take", "seen": [], "only_waking": true}));
    let heard = plugin.take().unwrap();
    assert_eq!(heard, text(&discarded));
    assert_eq!((heard.matches("</pi_context>").count(), heard.matches("<\\/pi_context>").count()), (5, 5));
    assert!(
        heard.contains("outcome=\"exit\" exit_code=\"3\"")
            && heard.contains("3\n\nCommand exited with code 3\n")
    );
    assert_eq!(plugin.take(), None);
}

#[test]
fn more_results_than_one_message_holds_all_arrive() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let ids: Vec<String> = (0..60).map(|_| plugin.run_in_background("seq 3000")).collect();
    home.tend(&[&["wait"][..], &ids.iter().map(String::as_str).collect::<Vec<_>>()].concat()).ok();
    let (first, second) = (plugin.hear(), plugin.hear());
    assert!(first.len() < 150_000, "{}", first.len());
    assert_eq!((first + &second).matches("</pi_context>").count(), 60);
}

#[test]
fn what_the_model_has_read_or_stopped_itself_is_not_told_again() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    for command in ["echo one", "echo two", "sleep 300", "echo unread"] {
        plugin.run_in_background(command);
    }
    home.wait("bg002");
    assert!(text(&plugin.run("tend wait bg001; tend tail bg002; tend kill bg003")).contains("one\ntwo\n"));
    home.wait("bg004");
    plugin.ask(plugin.bash("tend tail bg004", json!({"origin": "user"})));
    let heard = plugin.take().unwrap();
    assert!(heard.contains("unread") && heard.matches("</pi_context>").count() == 1, "{heard}");
}

#[test]
fn a_leftovers_end_is_mentioned_without_waking() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let go = home.fifo("go");
    assert!(
        text(&plugin.run("read <go & echo started"))
            .starts_with("started\n\n\n[Processes that it left are still running as bg001")
    );
    let _open = go.release();
    home.wait("bg001");
    assert_eq!(plugin.ask(json!({"type": "take", "seen": [], "only_waking": true})), Value::Null);
    assert!(plugin.take().unwrap().contains("has ended"));
}

#[test]
fn a_session_end_stops_its_own_jobs_and_only_its_resumption_hears() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let mut alive = home.fifo("alive");
    plugin.run_in_background("exec 3>alive; setsid sleep 300 & echo >&3; wait");
    plugin.run("tend run --keep --name kept -- sleep 300");
    plugin.ask(json!({"type": "open", "session": "two"}));
    plugin.ask(plugin.bash("sleep 300", json!({"session": "two", "background": true})));
    alive.line();
    let notes = plugin.ask(json!({"type": "close", "reason": "new"}))["notes"].to_string();
    assert!(
        !alive.is_held() && notes.contains("stopped 1 job: bg001") && notes.contains("kept 1 job: bg002"),
        "{notes}"
    );
    assert_eq!(home.status("two:bg001")["running"], true);
    assert_eq!(
        plugin.ask(json!({"type": "take", "session": "two", "seen": [], "only_waking": false})),
        Value::Null
    );
    plugin.ask(json!({"type": "open", "session": "one"}));
    assert!(plugin.take().unwrap().contains("its session ended"));
    assert_eq!(plugin.run_in_background("true"), "bg003");
}

#[test]
fn a_setting_exempts_reload_and_compaction_reminds() {
    let home = Home::new();
    home.configure(json!({"jobs": {"stop_on_reload": false}}));
    let mut plugin = Plugin::start(&home);
    plugin.run_in_background("sleep 300");
    for reason in ["reload", "clear"] {
        plugin.ask(json!({"type": "close", "reason": reason}));
    }
    plugin.ask(json!({"type": "compacted"}));
    let reminder = plugin.take().unwrap();
    assert!(reminder.contains("bg001") && reminder.contains("$ sleep 300"), "{reminder}");
}

#[test]
fn jobs_carry_on_past_a_supervisors_crash_and_report_to_its_replacement() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let (go, mut started) = (home.fifo("go"), home.fifo("started"));
    plugin.run_in_background("read <go; echo background");
    plugin.send(plugin.bash(
        "echo >started; until tend status bg002 >/dev/null 2>&1; do sleep 0.05; done; echo foreground",
        json!({}),
    ));
    started.line();
    plugin.supervisor.as_mut().unwrap().kill().unwrap();
    plugin.supervisor.as_mut().unwrap().wait().unwrap();
    let mut replacement = Plugin::start(&home);
    assert!(replacement.hear().contains("\nforeground\n"));
    let _open = go.release();
    assert!(replacement.hear().contains("\nbackground\n"));
}

#[test]
fn a_resumed_session_hears_once_of_what_a_dead_host_left() {
    let mut home = Home::new();
    let mut plugin = Plugin::start(&home);
    plugin.run_in_background("echo unseen");
    home.wait("bg001");
    let mut started = home.fifo("started");
    plugin.send(plugin.bash("echo >started; sleep 300", json!({})));
    started.line();
    home.kill_owner();
    plugin.supervisor.as_mut().unwrap().wait().unwrap();
    home.replace_owner();
    let mut resumed = Plugin::start(&home);
    let heard = resumed.take().unwrap();
    assert!(
        heard.contains("\nunseen\n") && heard.contains("id=\"bg002\"") && heard.contains("quit or died"),
        "{heard}"
    );
    assert_eq!(resumed.take(), None);
}

#[test]
fn a_killed_keeper_is_reported_and_leaves_nothing() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let mut alive = home.fifo("alive");
    let call = plugin.send(
        plugin.bash("exec 3>alive; env -i setsid sleep 300 & echo >&3; kill -9 $PPID; wait", json!({})),
    );
    assert!(plugin.reply(call)["error"].as_str().unwrap().contains("keeper was killed"));
    alive.line();
    alive.wait_until_closed();
    let id = plugin.run_in_background("sleep 300");
    let keeper = plugin.run(&format!("ps -o ppid= -p {}", home.status(&id)["pid"]));
    plugin.run(&format!("kill -9 {}", text(&keeper)));
    assert!(plugin.hear().contains("outcome=\"lost\""));
}

#[test]
fn a_headless_run_is_held_for_results_and_asked_once_about_a_server() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let (go, hold) = (home.fifo("go"), json!({"type": "hold"}));
    plugin.run("sleep 300 & tend run --ready-line up -- 'echo up; sleep 300'; tend run --keep -- sleep 300");
    assert_eq!(plugin.ask(hold.clone()), false);
    plugin.run_in_background("read <go; echo ok");
    let held = plugin.send(hold.clone());
    let _open = go.release();
    assert_eq!(plugin.reply(held)["ok"], true);
    assert!(plugin.take().unwrap().contains("\nok\n"));

    plugin.run_in_background(&format!("python3 -m http.server {} -b 127.0.0.1", free_port()));
    assert_eq!(plugin.ask(hold.clone()), true);
    assert!(plugin.take().unwrap().contains("listens on port"));
    assert_eq!(plugin.ask(hold.clone()), false);

    home.configure(json!({"jobs": {"headless_wait_seconds": 0.05}}));
    plugin.run_in_background("sleep 302");
    assert_eq!(plugin.ask(hold), false);
    assert!(text(&plugin.event(|event| event["type"] == "warning")).contains("sleep 302"));
}

#[test]
fn a_watch_wakes_with_context_merges_a_burst_and_is_dropped_by_a_kill() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    plugin.run("tend run --watch ^error -- 'printf \"before\\nerror 1\\nafter\\n\"; yes error | head -n 100000; sleep 300'");
    let heard = plugin.hear();
    assert!(heard.contains("before\n") && heard.contains("error 1\n") && heard.len() < 2000, "{heard}");
    assert_eq!(heard.matches("watch_match").count(), 1);
    plugin.run("tend kill bg001; tend run --watch ^error -- 'echo error; sleep 300'");
    plugin.event(|event| event["type"] == "wake");
    plugin.run("tend kill bg002");
    assert_eq!(plugin.take(), None);
}

#[test]
fn a_terminal_job_says_once_that_it_waits_for_input() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    plugin.run("tend run --tty -- 'printf working; sleep 300'; tend run --tty -- 'read -p \"Go on? \" answer; echo got $answer'");
    let heard = plugin.hear();
    assert!(
        heard.contains("id=\"bg002\"") && heard.contains("Go on?") && !heard.contains("bg001"),
        "{heard}"
    );
    plugin.run("tend send bg002 yes");
    assert!(plugin.hear().contains("got yes"));
}

#[test]
fn with_no_store_a_result_still_arrives_and_the_user_is_told_once() {
    let home = Home::new();
    home.write(".local/state", "a file where the folder should be");
    let mut plugin = Plugin::start(&home);
    for word in ["first", "second"] {
        plugin.run_in_background(&format!("echo {word}"));
        assert!(plugin.hear().contains(&format!("\n{word}\n")));
    }
    assert_eq!(plugin.events.iter().filter(|event| event["type"] == "warning").count(), 1);
}

#[test]
fn an_unstored_result_that_overtakes_its_start_arrives_whole_and_once() {
    use tend::job::{EndedBy, Ending, Exit, Host, Job, Launch, Program, Report, Scope};

    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let scope = Scope::new(home.owner, Host::Pi, Some("one".into()));
    let launch = Launch::new(Program::Argv(vec!["true".into()]), "/".into());
    let started =
        Job { report: Report::Wake, ..Job::new(scope, launch, tend::os::Identity::current().unwrap()) };
    let ending =
        Ending { exit: Some(Exit::Code(0)), ..Ending::since(started.started_at, EndedBy::Itself, None) };
    let ended = Job { ending: Some(ending), ..started.clone() };
    let output = tend::output::Excerpt { text: "the output\n".into(), ..Default::default() };
    // A keeper connects anew for each message, so they can be read in either order.
    for job in [ended, started] {
        plugin.send(json!({"type": "unstored", "job": job, "output": output}));
    }
    assert!(plugin.take().is_some_and(|text| text.contains("the output")));
    assert_eq!(plugin.take(), None);
    assert_eq!(plugin.ask(json!({"type": "hold"})), false, "it still counts as running");
}
