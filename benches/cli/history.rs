//! Listing, beside a peer and with a long history behind it.

use serde_json::json;

use crate::measure::{commands, compare, in_turns, time, time_command};
use crate::peers::Spooler;
use crate::support::{Home, Plugin};

/// A host with 20 finished jobs and 60 finished tasks, after `past` others in earlier sessions.
fn host(past: u32) -> (Home, Plugin) {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    let add_task = |plugin: &mut Plugin, session: &str| {
        let call = json!({"type": "task", "session": session, "agent": "general", "prompt": "look", "cwd": "/", "always_background": true, "runner": {"kind": "plugin"}});
        let id = plugin.ask(call)["task_id"].take();
        plugin.ask(json!({"type": "task_ended", "task_id": id, "answer": "done"}));
    };
    plugin.ask(plugin.bash("true", json!({"session": "past", "background": true})));
    home.wait("past:bg001");
    add_task(&mut plugin, "past");
    // One in twenty is a task, and each session has fifty.
    let copies = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
        INSERT INTO jobs (id, session, instance, running, started_at, fingerprint, root, record)
        SELECT id || (i % 50), 'past' || (i / 50), 'gone' || (i / 50), 0, started_at, fingerprint, root, record
        FROM n JOIN jobs ON key = (SELECT min(key) FROM jobs) + (i % 20 = 0)";
    let store = rusqlite::Connection::open(home.state().join("tend.db")).unwrap();
    store.execute(copies, [past]).unwrap();
    store.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    for _ in 0..60 {
        add_task(&mut plugin, "tasks");
    }
    for _ in 0..20 {
        home.wait(&format!("one:{}", plugin.run_in_background("true")));
    }
    plugin.take();
    (home, plugin)
}

pub fn listing() {
    let mut hosts = [host(100_000), host(0)];
    let (home, plugin) = &hosts[1];
    let spooler = Spooler(home);
    for _ in 0..20 {
        time_command(&mut spooler.command(&["-f", "true"]));
    }
    let [ours, theirs] = commands(300, [plugin.command(home, &["list"]), spooler.command(&["-l"])]);
    compare("`tend list` of 20 jobs", ours, "`tsp -l`", theirs, Some(1.5));
    drop(spooler);
    for (args, most) in [
        (&["list"][..], Some(1.2)),
        (&["list", "--all"], None),
        (&["task", "list"], None),
        (&["status", "bg007"], None),
    ] {
        let [long, none] = commands(200, hosts.each_ref().map(|(home, plugin)| plugin.command(home, args)));
        compare(&format!("With 100,000 past jobs: `tend {}`", args.join(" ")), long, "with none", none, most);
    }
    let pbb = |(home, plugin): &(Home, Plugin)| {
        let mut command = plugin.command(home, &["list"]);
        std::os::unix::process::CommandExt::arg0(&mut command, "pbb");
        command
    };
    let [long, none] = commands(200, hosts.each_ref().map(pbb));
    compare("With 100,000 past jobs: `pbb list`", long, "with none", none, None);
    let [long, none] = in_turns(100, |which| {
        time(|| drop((hosts[which].1.run_in_background("true"), hosts[which].1.hear())))
    });
    compare("With 100,000 past jobs: a job, from start to notice", long, "with none", none, None);
}
