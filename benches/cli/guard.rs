//! What the guard costs at launch, at the end, and in between.

use std::fs::File;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;

use serde_json::json;
use tend::os::{self, Pid, Signal};
use tend::protocol::Connection;

use crate::measure::{commands, compare, in_turns, ms, proc_field, row, time};
use crate::support::{Home, Plugin};

pub fn launch() {
    let home = Home::new();
    let [ours, floor] =
        commands(500, [home.command(&["guard", "--", "/bin/true"]), home.program("/bin/true")]);
    let added = ours.saturating_sub(floor);
    let (against, more) = (format!("`true`: {}", ms(floor)), format!("+{}", ms(added)));
    row(
        "`tend guard -- true`",
        &ms(ours),
        &against,
        &more,
        "≤ +3.8 ms",
        added <= Duration::from_micros(3800),
    );
}

pub fn sweep() {
    let home = Home::new();
    let mut alive = home.fifo("alive");
    let host = [
        "bash",
        "-c",
        "exec 3>alive; for i in $(seq 200); do sleep 300 & done; sleep 0.5; echo $$ >&3; wait",
    ];
    let [ours, blind, floor] = in_turns(25, |which| {
        let mut command =
            if which == 0 { home.command(&["guard", "--", "env"]) } else { home.program("env") };
        let mut launcher = command.args(host).process_group(0).stderr(Stdio::null()).spawn().unwrap();
        let pid = Pid::from_raw(alive.line().parse().unwrap()).unwrap();
        let kill =
            if which == 0 { rustix::process::kill_process } else { rustix::process::kill_process_group };
        let taken = time(|| {
            if which == 2 {
                assert_eq!(read_tree(&pid.to_string()), 201);
            }
            kill(pid, Signal::KILL).unwrap();
            alive.wait_until_closed();
        });
        launcher.wait().unwrap();
        std::fs::remove_file(home.path().join("alive")).unwrap();
        alive = home.fifo("alive");
        taken
    });
    compare("Host killed, to its 200 processes gone", ours, "one SIGKILL to their group", blind, Some(1.5));
    compare("the same", ours, "that, after reading their names and children", floor, None);
}

/// The least that it takes to spare some processes and to find those that have detached.
fn read_tree(pid: &str) -> usize {
    let read = |file: String| {
        let mut bytes = [0; 4096];
        let length = File::open(format!("/proc/{pid}/{file}")).unwrap().read(&mut bytes).unwrap();
        String::from_utf8_lossy(&bytes[..length]).into_owned()
    };
    read("comm".into());
    1 + read(format!("task/{pid}/children")).split_whitespace().map(read_tree).sum::<usize>()
}

pub fn idle() {
    const JOBS: u64 = 20;
    let home = Home::new();
    let mut command = home.command(&["guard", "--", "bash", "-c", "tend __supervisor; exit"]);
    let mut guard =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let connection =
        Connection::over(guard.stdout.take().unwrap().into(), guard.stdin.take().map(Into::into)).unwrap();
    let mut plugin = Plugin::over(&home, connection, None);
    plugin.ask(json!({"type": "open", "session": "one"}));
    drop((plugin.run_in_background("true"), plugin.hear()));
    let outer = Pid::from_child(&guard);
    let total = |file: &str, field: &str| -> u64 {
        let ours = os::descendants(outer).into_iter().filter(|process| process.role().is_some());
        ours.map(|process| process.pid()).chain([outer]).map(|pid| proc_field(pid, file, field)).sum()
    };
    let settled = || {
        std::thread::sleep(Duration::from_secs(1));
        total("smaps_rollup", "Pss") as f64 / 1024.0
    };
    let alone = settled();
    let private = total("smaps_rollup", "Pss_Anon") as f64 / 1024.0;
    for _ in 0..JOBS {
        plugin.run_in_background("seq 1000; sleep 300");
    }
    let each = (settled() - alone) / JOBS as f64;
    let before = total("status", "voluntary_ctxt_switches");
    std::thread::sleep(Duration::from_secs(5));
    let wakeups = total("status", "voluntary_ctxt_switches") - before;
    row("Idle guard and supervisor", &format!("{alone:.1} MB PSS"), "", "", "≤ 4 MB", alone <= 4.0);
    row("without the pages of program files", &format!("{private:.1} MB"), "", "", "", true);
    row("each of 20 idle jobs", &format!("+{each:.2} MB"), "", "", "≤ 0.5 MB", each <= 0.5);
    row("their wakeups in 5 s", &wakeups.to_string(), "", "", "none", wakeups == 0);
    drop(plugin);
    guard.wait().unwrap();
}
