//! tend beside its peers and the system's floor, in turns. `scripts/bench` runs this; arguments
//! pick groups by name.

mod commands;
mod guard;
mod history;
mod measure;
mod output;
mod peers;
#[path = "../../tests/cli/support.rs"]
mod support;

fn main() {
    let groups: [(&str, fn()); 12] = [
        ("run", commands::short_command),
        ("wait", commands::waiting),
        ("queue", commands::five_hundred_jobs),
        ("log", output::logging),
        ("shapes", output::shapes),
        ("pipe", output::passing_through),
        ("tail", output::tail),
        ("list", history::listing),
        ("crowd", commands::thousand_live_jobs),
        ("launch", guard::launch),
        ("sweep", guard::sweep),
        ("idle", guard::idle),
    ];
    let wanted: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    for (_, group) in
        groups.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        group();
    }
}
