//! What every tool returns, within a size that no host cuts or moves to a file.

use anyhow::Result;
use rmcp::model::{CallToolResult, ContentBlock};
use schemars::JsonSchema;
use serde::Serialize;

use super::call::Call;
use crate::job::Job;
use crate::render::{mcp as texts, words};
use crate::store::Opening;
use crate::supervisor::delivery;

/// The size of the structured reply as JSON. The result holds its text twice, since some hosts
/// show only the content and others only the structure, and must stay under 10 KB.
const ROOM: usize = 4800;
/// The most output that a tool should put in its text.
pub const TEXT_BYTES: usize = 4000;
/// An unread result that would get less than this waits for the next reply.
const SMALLEST_SHARE: usize = 500;
/// What is written around a result's output.
const ENVELOPE_BYTES: usize = 400;

#[derive(Default, Serialize, JsonSchema)]
pub struct Reply {
    /// The whole reply, then any results that you have not seen yet.
    pub text: String,
    #[serde(flatten)]
    pub job: Option<State>,
    #[serde(skip)]
    pub is_error: bool,
    /// The call has just put that job in the background.
    #[serde(skip)]
    pub is_new: bool,
    /// The job whose state the text shows, so that no notice need repeat it.
    #[serde(skip)]
    pub shown: Option<Job>,
}

#[derive(Serialize, JsonSchema)]
pub struct State {
    /// The job or task that the reply is about.
    id: String,
    /// The same, for a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    task_id: Option<String>,
    status: String,
    running: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn failure(error: &anyhow::Error) -> Self {
        Self { is_error: true, ..Self::text(words::shorten(&format!("{error:#}"), 1000)) }
    }

    pub fn about(job: &Job, text: String) -> Self {
        let state = State {
            id: job.id.0.clone(),
            task_id: job.task.as_ref().map(|_| job.id.0.clone()),
            status: job
                .task
                .as_ref()
                .map_or_else(|| words::state(job), |task| task.status(job.result()).to_string()),
            running: job.result().is_none(),
            exit_code: job.result().and_then(|ending| ending.exit_code()).filter(|_| job.task.is_none()),
        };
        Self { job: Some(state), shown: Some(job.clone()), ..Self::text(text) }
    }

    /// Escaping can make text several times longer, so `write` may be asked again for less.
    pub fn fitted(write: impl Fn(usize) -> Result<Self>) -> Result<Self> {
        let mut bytes = TEXT_BYTES;
        loop {
            let reply = write(bytes)?;
            if reply.size() <= ROOM || bytes < SMALLEST_SHARE {
                return Ok(reply);
            }
            bytes = bytes * 3 / 4;
        }
    }

    fn size(&self) -> usize {
        serde_json::to_vec(self).map_or(0, |json| json.len())
    }

    /// Takes from the inbox what this reply shows, and adds what else there is room for.
    pub fn add_unread(&mut self, call: &Call) -> Result<()> {
        let Call { store, caller, .. } = call;
        self.shown.iter().try_for_each(|job| store.mark_read(job, &caller.scope))?;
        let opening = Opening::new(caller.scope.clone(), None);
        loop {
            let waiting = store.notices(&caller.scope)?;
            let room = ROOM.saturating_sub(self.size() + texts::MORE_UNREAD.len() + 12);
            let share = (room / waiting.len().max(1)).saturating_sub(ENVELOPE_BYTES).max(SMALLEST_SHARE);
            let fits = |text: &str| serde_json::to_string(text).is_ok_and(|json| json.len() <= room);
            let mut gathered = delivery::gather(store, &opening, share)?;
            if gathered.as_ref().is_some_and(|unread| !fits(&unread.text)) {
                gathered = delivery::gather(store, &opening, SMALLEST_SHARE)?;
            }
            let Some(mut unread) = gathered else { break };
            // One that no reply can hold must not keep back those behind it.
            while self.text.is_empty() && !fits(&unread.text) {
                unread.text.truncate(unread.text.floor_char_boundary(unread.text.len() * 3 / 4));
            }
            if !fits(&unread.text) {
                self.append(texts::MORE_UNREAD);
                break;
            }
            store.confirm(&unread.notices)?;
            self.append(&unread.text);
        }
        if self.text.is_empty() {
            self.append(texts::NOTHING_UNREAD);
        }
        Ok(())
    }

    fn append(&mut self, text: &str) {
        self.text = words::paragraphs([std::mem::take(&mut self.text), text.to_owned()]);
    }

    pub fn into_result(self) -> CallToolResult {
        let content = vec![ContentBlock::text(&self.text)];
        let mut result =
            if self.is_error { CallToolResult::error(content) } else { CallToolResult::success(content) };
        result.structured_content = serde_json::to_value(&self).ok();
        result
    }
}
