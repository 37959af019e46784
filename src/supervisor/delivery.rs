//! From the inbox to one message for the model.

use std::time::Instant;

use anyhow::Result;

use super::Supervisor;
use crate::job::{Job, Report};
use crate::keeper::control;
use crate::output::{Excerpt, Limits};
use crate::protocol::host::{Delivery, Event};
use crate::render::notice::{Reader, Rendered};
use crate::store::{Notice, NoticeKind, Opening, Selection, Store};

/// The output that one message may hold, shared between its notices.
pub const DELIVERY_BYTES: usize = 2 * Limits::REPLY.bytes;
/// Notices that would get less than this wait for the next message.
const SMALLEST_SHARE: usize = 2048;

/// A result that the store could not take.
pub struct Loose {
    pub id: i64,
    pub job: Job,
    pub output: Excerpt,
}

fn reader(opening: &Opening) -> Reader<'_> {
    let Opening { scope, session_id, session_key, lane, .. } = opening;
    Reader { host: scope.host, session_id, session_key, lane: lane.as_deref() }
}

fn empty() -> Delivery {
    Delivery { notices: Vec::new(), text: String::new(), wake: false, cards: Vec::new() }
}

fn add(delivery: &mut Delivery, id: i64, wake: bool, rendered: Rendered) {
    delivery.text.extend([if delivery.text.is_empty() { "" } else { "\n\n" }, &rendered.text]);
    delivery.notices.push(id);
    delivery.cards.push(rendered.card);
    delivery.wake |= wake;
}

/// The session's waiting notices, with about `bytes` of output in all. They stay until confirmed.
pub fn gather(store: &Store, opening: &Opening, bytes: usize) -> Result<Option<Delivery>> {
    let mut notices = store.notices(&opening.scope)?;
    let wake = notices.iter().any(|notice| notice.wake);
    notices.truncate((bytes / SMALLEST_SHARE).max(1));
    let share = (bytes / notices.len().max(1)).min(Limits::REPLY.bytes);
    let mut delivery = empty();
    for notice in notices {
        match render(store, opening, &notice, Limits { bytes: share, ..Limits::REPLY }) {
            Some(rendered) => add(&mut delivery, notice.id, wake, rendered),
            None => store.confirm(&[notice.id])?,
        }
    }
    Ok((!delivery.notices.is_empty()).then_some(delivery))
}

/// `None` if it has become pointless.
fn render(store: &Store, opening: &Opening, notice: &Notice, limits: Limits) -> Option<Rendered> {
    let reader = reader(opening);
    let job = || store.job(notice.job?).ok();
    let text = &notice.text[..notice.text.floor_char_boundary(limits.bytes)];
    Some(match notice.kind {
        NoticeKind::Reminder => {
            let running = store.running(Selection::Scope(&opening.scope)).ok()?;
            (!running.is_empty()).then(|| reader.reminder(&running))?
        }
        NoticeKind::Result => match job()? {
            task if task.task.is_some() => reader.task_result(
                &task,
                task.result()?,
                super::tasks::still_running(store, &task),
                limits.bytes,
            ),
            job => reader.result(&job, job.result()?, &control::read_output(&job, limits), limits),
        },
        NoticeKind::LeftoverEnded => reader.leftover_ended(&job()?),
        NoticeKind::Watch => reader.matches(&job()?, text),
        NoticeKind::Prompt => reader.prompt(&job()?, text),
        NoticeKind::Server => reader.server(&job()?, text),
    })
}

impl Supervisor {
    pub fn take(&mut self, session: &str, seen: &[i64], only_waking: bool) -> Option<Delivery> {
        self.confirm(seen);
        if only_waking && self.newest_waking(session).is_none() {
            return None;
        }
        let opening = self.session(session).opening.clone();
        let stored = gather(&self.store, &opening, DELIVERY_BYTES).unwrap_or_else(|error| {
            self.warn(format!("the inbox cannot be read: {error:#}"));
            None
        });
        let mut delivery = stored.unwrap_or_else(empty);
        for Loose { id, job, output } in self.loose.iter().filter(|loose| loose.job.scope.session == session)
        {
            if let Some(result) = job.result() {
                let rendered = reader(&opening).result(job, result, &Ok(output.clone()), Limits::REPLY);
                add(&mut delivery, *id, job.report == Report::Wake, rendered);
            }
        }
        (!delivery.notices.is_empty()).then_some(delivery)
    }

    pub fn confirm(&mut self, notices: &[i64]) {
        self.loose.retain(|loose| !notices.contains(&loose.id));
        if let Err(error) = self.store.confirm(notices) {
            self.warn(format!("the inbox cannot be written: {error:#}"));
        }
        // What did not fit in that message needs a wake of its own.
        for session in self.sessions.values_mut().filter(|session| session.last_woken > 0) {
            if notices.last().is_some_and(|&last| last < session.last_woken)
                && notices.len() >= DELIVERY_BYTES / SMALLEST_SHARE
            {
                (session.inbox_changed, session.last_woken) = (true, 0);
            }
        }
    }

    pub fn remind(&mut self, session: &str) -> Result<()> {
        let scope = self.scope(session);
        if self.jobs_of(session).next().is_some() { self.store.remind(&scope) } else { Ok(()) }
    }

    pub fn newest_waking(&mut self, session: &str) -> Option<i64> {
        let scope = self.scope(session);
        // `take` reports an inbox that cannot be read.
        let stored = self.store.notices(&scope).unwrap_or_default();
        let loose =
            self.loose.iter().filter(|it| it.job.scope.session == session && it.job.report == Report::Wake);
        stored
            .iter()
            .filter(|notice| notice.wake)
            .map(|notice| notice.id)
            .chain(loose.map(|loose| loose.id))
            .max()
    }

    pub fn wake_sessions(&mut self) {
        let now = Instant::now();
        let due = self.sessions.iter().filter(|(_, it)| it.wake_at.map_or(it.inbox_changed, |at| at <= now));
        for id in due.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let newest = self.newest_waking(&id);
            let session = self.session(&id);
            (session.inbox_changed, session.wake_at, session.wake_by) = (false, None, None);
            if let Some(newest) =
                newest.filter(|&newest| newest != session.last_woken && session.closed_by.is_none())
            {
                session.last_woken = newest;
                self.tell_all(&Event::Wake { session: id });
            }
        }
    }
}
