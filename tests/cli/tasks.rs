//! Routing, limits and `tend task`, with this test standing in for a host that runs the tasks.

use serde_json::{Value, json};

use crate::support::{Home, Plugin, Ran};

fn call(agent: &str, extra: Value) -> Value {
    let mut call = json!({"type": "task", "agent": agent, "prompt": "look into it", "cwd": "/", "always_background": false, "runner": {"kind": "plugin"}});
    call.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    call
}

fn in_background(plugin: &mut Plugin, session: &str) -> Value {
    plugin.ask(call("general", json!({"always_background": true, "session": session})))
}

/// Starts the next task that the supervisor admits, in a child session named after it.
fn start(plugin: &mut Plugin) -> String {
    let id = plugin.event(|event| event["type"] == "start_task")["task_id"].as_str().unwrap().to_owned();
    plugin.ask(json!({"type": "task_started", "task_id": id, "child_session": format!("child-{id}")}));
    id
}

fn finish(plugin: &mut Plugin, id: &str) {
    plugin.ask(json!({"type": "task_ended", "task_id": id, "answer": "the answer"}));
}

fn confirm_stop(plugin: &mut Plugin) {
    let id = plugin.event(|event| event["type"] == "stop_task")["task_id"].clone();
    plugin.ask(json!({"type": "task_ended", "task_id": id, "aborted": true}));
}

fn slash(home: &Home, plugin: &Plugin, text: &str) -> std::process::Command {
    let mut command = home.command(&["__slash", "task", text]);
    command.envs(
        plugin.variables.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())),
    );
    command
}

fn typed(home: &Home, plugin: &Plugin, text: &str) -> String {
    Ran::from(slash(home, plugin, text).output().unwrap()).ok()
}

#[test]
fn the_policy_routes_each_call_and_show_names_the_rule() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    home.configure(json!({"subagents": {"default_mode_by_agent_name": {"scout": "bg", "picky": "ask"}}}));
    assert_eq!(plugin.ask(call("scout", json!({"asked": "foreground"})))["status"], "running");
    let scout = start(&mut plugin);
    assert!(typed(&home, &plugin, &format!("show {scout}")).contains("agent name \"scout\""));

    let waiting = plugin.send(call("picky", json!({})));
    let picky = start(&mut plugin);
    assert!(home.status(&picky)["rule"].as_str().unwrap().contains("nobody to ask"));
    finish(&mut plugin, &picky);
    assert!(
        plugin.reply(waiting)["ok"]["text"].as_str().unwrap().contains("still_running=\"1\">\nthe answer")
    );
    assert_eq!(plugin.take(), None, "a foreground answer is not told again");

    typed(&home, &plugin, "policy bg");
    assert_eq!(plugin.ask(call("picky", json!({})))["background"], true);
    assert_eq!(home.status(&start(&mut plugin))["rule"], "session override");
}

#[test]
fn the_picker_decides_or_runs_out() {
    let home = Home::new();
    let mut plugin = Plugin::start(&home);
    plugin
        .ask(json!({"type": "hello", "version": tend::protocol::VERSION, "host": "pi", "interactive": true}));
    home.configure(
        json!({"subagents": {"default_mode_by_agent_name": {"*": "ask"}, "picker_timeout_ms": 0}}),
    );
    let asked = plugin.send(call("general", json!({})));
    let question = plugin.event(|event| event["type"] == "question");
    plugin.ask(json!({"type": "answer", "question": question["id"], "choice": "background"}));
    assert_eq!(plugin.reply(asked)["ok"]["background"], true);
    start(&mut plugin);
    home.configure(
        json!({"subagents": {"default_mode_by_agent_name": {"*": "ask"}, "picker_timeout_ms": 10}}),
    );
    plugin.send(call("general", json!({})));
    assert_eq!(home.status(&start(&mut plugin))["status"], "passthrough");
}

#[test]
fn every_documented_status_is_reached_and_listed() {
    let home = Home::new();
    home.configure(json!({"subagents": {"security": {"max_concurrent_bg_tasks": 1}}}));
    let mut plugin = Plugin::start(&home);
    let listed = |plugin: &Plugin, status: &str| {
        typed(&home, plugin, &format!("list --status={status} --no-color")).matches("tsk_").count()
    };

    in_background(&mut plugin, "one");
    let completed = start(&mut plugin);
    assert_eq!(in_background(&mut plugin, "one")["is_error"], true);
    assert_eq!(listed(&plugin, "running"), 1);
    plugin.ask(json!({"type": "task_progress", "task_id": completed, "message": "reading"}));
    finish(&mut plugin, &completed);
    assert!(plugin.hear().contains("status=\"completed\""));

    in_background(&mut plugin, "one");
    let failed = start(&mut plugin);
    plugin.ask(json!({"type": "task_ended", "task_id": failed, "error": "the provider refused"}));
    assert!(plugin.hear().contains("the provider refused"));

    in_background(&mut plugin, "one");
    let killed = start(&mut plugin);
    let mut kill =
        slash(&home, &plugin, &format!("kill {killed}")).stdout(std::process::Stdio::null()).spawn().unwrap();
    confirm_stop(&mut plugin);
    assert!(kill.wait().unwrap().success() && plugin.hear().contains("The user stopped it"));
    assert!(typed(&home, &plugin, &format!("kill {killed}")).contains("already ended"));

    let interrupted = plugin.send(call("general", json!({})));
    start(&mut plugin);
    assert_eq!(listed(&plugin, "passthrough"), 1);
    plugin.ask(json!({"type": "cancel", "request": interrupted}));
    confirm_stop(&mut plugin);

    in_background(&mut plugin, "one");
    start(&mut plugin);
    plugin.ask(json!({"type": "close", "reason": "deleted"}));
    for status in ["completed", "rejected_limit", "error", "killed", "cancelled", "killed_on_disconnect"] {
        assert_eq!(listed(&plugin, status), 1, "{status}");
    }
    let kinds = |text: String| {
        text.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        kinds(typed(&home, &plugin, &format!("logs {completed}"))),
        ["spawn", "progress", "transition", "complete"]
    );
    assert_eq!(kinds(typed(&home, &plugin, &format!("logs {completed} --tail=1"))), ["complete"]);
    assert_eq!(typed(&home, &plugin, "list --agent=GEN --since=1h").matches("tsk_").count(), 6);
    assert_eq!(typed(&home, &plugin, "list --since=2999-01-01"), "No tasks.\n");
}

#[test]
fn move_bg_moves_one_task_which_then_loses_its_blocked_tools() {
    let home = Home::new();
    home.configure(json!({"subagents": {"security": {"blocked_tools_in_bg": ["write_file"]}}}));
    let mut plugin = Plugin::start(&home);
    let moved_call = plugin.send(call("general", json!({})));
    let moved = start(&mut plugin);
    plugin.send(call("general", json!({})));
    let stays = start(&mut plugin);
    typed(&home, &plugin, &format!("move-bg {moved}"));
    assert_eq!(plugin.reply(moved_call)["ok"]["background"], true);
    let mut blocked = |task: &str, tool: &str| {
        plugin
            .ask(json!({"type": "check_tool", "session": format!("child-{task}"), "tool": tool}))
            .is_string()
    };
    assert_eq!(
        (blocked(&moved, "edit"), blocked(&moved, "read"), blocked(&stays, "edit")),
        (true, false, false)
    );
    finish(&mut plugin, &moved);
    assert!(plugin.hear().contains("the answer"));
}

#[test]
fn tasks_queue_for_slots_and_a_waiting_parent_gives_its_slot_up() {
    let home = Home::new();
    home.configure(json!({"subagents": {"max_running": 1, "max_depth": 2, "max_total": 3}}));
    let mut plugin = Plugin::start(&home);
    in_background(&mut plugin, "one");
    let parent = start(&mut plugin);
    let below_parent = format!("child-{parent}");
    in_background(&mut plugin, &below_parent);
    let child = start(&mut plugin);
    assert!(
        in_background(&mut plugin, &format!("child-{child}"))["text"].as_str().unwrap().contains("max_depth")
    );
    let queued = in_background(&mut plugin, &below_parent)["task_id"].as_str().unwrap().to_owned();
    assert_eq!(home.status(&queued)["queued"], true);
    assert!(in_background(&mut plugin, "one")["text"].as_str().unwrap().contains("max_total"));
    finish(&mut plugin, &child);
    assert_eq!(start(&mut plugin), queued);

    let job = plugin
        .ask(plugin.bash("sleep 300", json!({"background": true, "session": format!("child-{queued}")})));
    finish(&mut plugin, &parent);
    assert_eq!(home.status(&parent)["status"], "error", "its work was cut short");
    assert_eq!(home.wait(&queued)["running"], false);
    assert_eq!(home.wait(job["job_id"].as_str().unwrap())["outcome"], "abort");
}

#[test]
fn a_task_past_its_time_is_stopped_and_a_follow_up_resumes_it() {
    let home = Home::new();
    home.configure(json!({"subagents": {"security": {"timeout_per_task_ms": 1500}}}));
    let mut plugin = Plugin::start(&home);
    in_background(&mut plugin, "one");
    let id = start(&mut plugin);
    confirm_stop(&mut plugin);
    assert!(plugin.hear().contains("timeout_per_task_ms"));
    home.configure(json!({}));
    let resumed = plugin.ask(call("general", json!({"follow_up": id, "always_background": true})));
    assert_eq!(plugin.event(|event| event["type"] == "start_task")["child_session"], format!("child-{id}"));
    plugin.ask(call("general", json!({"follow_up": resumed["task_id"], "prompt": "and this"})));
    assert_eq!(plugin.event(|event| event["type"] == "send_to_task")["prompt"], "and this");
}
