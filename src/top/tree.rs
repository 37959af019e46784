//! Arranges jobs under their hosts, sessions and parent tasks.

use std::collections::{HashMap, HashSet};

use crate::job::{Job, JobKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Host,
    Session,
    Job,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Row {
    pub kind: Kind,
    /// An index into the jobs. A heading takes its facts from one of the jobs below it.
    pub job: usize,
    /// The lines that join it to its parent.
    pub branch: String,
}

struct Node {
    kind: Kind,
    job: usize,
    children: Vec<Node>,
}

/// The jobs that `is_wanted` accepts, with the tasks above them. At each level what runs comes
/// first, oldest first so that rows stay put, and then what has finished, newest first.
pub(super) fn rows(jobs: &[Job], is_wanted: impl Fn(&Job) -> bool) -> Vec<Row> {
    let parents = parents(jobs);
    let mut shown = HashSet::new();
    for index in (0..jobs.len()).filter(|&index| is_wanted(&jobs[index])) {
        let mut next = Some(index);
        while let Some(index) = next.filter(|&index| shown.insert(index)) {
            next = parents[index];
        }
    }
    let mut shown = Vec::from_iter(shown);
    shown.sort_by_key(|&index| {
        if jobs[index].is_running() { (0, jobs[index].key.0) } else { (1, -jobs[index].key.0) }
    });
    let mut below: HashMap<Option<usize>, Vec<usize>> = HashMap::new();
    shown.iter().for_each(|&index| below.entry(parents[index]).or_default().push(index));

    let heading = |kind, members: &[usize], children| Node { kind, job: members[0], children };
    let job_nodes =
        |members: &[usize]| members.iter().map(|&index| job_node(index, &below)).collect::<Vec<_>>();
    let session_nodes = |members: &[usize]| {
        let scope = &jobs[members[0]].scope;
        let sessions = group(members, |index| &jobs[index].scope.session);
        if sessions.len() == 1 && scope.session == scope.instance {
            return job_nodes(members);
        }
        sessions.iter().map(|members| heading(Kind::Session, members, job_nodes(members))).collect()
    };
    let mut rows = Vec::new();
    for members in group(below.get(&None).map_or(&[], Vec::as_slice), |index| &jobs[index].scope.instance) {
        flatten(&heading(Kind::Host, &members, session_nodes(&members)), "", "", &mut rows);
    }
    rows
}

/// For each job, the task that started it. A parent is always older, so there are no cycles.
fn parents(jobs: &[Job]) -> Vec<Option<usize>> {
    let (mut by_key, mut by_session) = (HashMap::<JobKey, usize>::new(), HashMap::<&str, usize>::new());
    let mut parents = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let named = job.task.as_ref().and_then(|task| by_key.get(&task.parent?));
        parents.push(named.or(by_session.get(job.scope.session.as_str())).copied());
        by_key.insert(job.key, index);
        by_session.extend(job.task.as_ref().and_then(|task| Some((task.child_session.as_deref()?, index))));
    }
    parents
}

/// Groups in the order of their first members.
fn group<'a>(members: &[usize], name: impl Fn(usize) -> &'a str) -> Vec<Vec<usize>> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for &member in members {
        let place = *places.entry(name(member)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(member);
    }
    groups
}

fn job_node(job: usize, below: &HashMap<Option<usize>, Vec<usize>>) -> Node {
    let children = below.get(&Some(job)).into_iter().flatten().map(|&child| job_node(child, below));
    Node { kind: Kind::Job, job, children: children.collect() }
}

fn flatten(node: &Node, branch: &str, indent: &str, rows: &mut Vec<Row>) {
    rows.push(Row { kind: node.kind, job: node.job, branch: branch.to_owned() });
    for (index, child) in node.children.iter().enumerate() {
        let (joint, below) = if index + 1 == node.children.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
        flatten(child, &[indent, joint].concat(), &[indent, below].concat(), rows);
    }
}
