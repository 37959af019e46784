//! What a child host has said and done so far, and the log of it.

use std::io::Write;

use serde_json::{Value, json};

use crate::job::{JobId, Timestamp, TokenUsage};

/// A log line sums up one step. The child's own session has the whole of it.
const MESSAGE_BYTES: usize = 2000;
const SUBJECT_BYTES: usize = 200;
const MOST_DENIALS: usize = 50;

pub struct Transcript {
    id: JobId,
    pub session: Option<String>,
    pub answer: Option<String>,
    pub error: Option<String>,
    pub denied: Vec<String>,
    usage: Option<TokenUsage>,
    /// What earlier tasks used in the same conversation.
    earlier_usage: TokenUsage,
}

impl Transcript {
    pub fn new(id: JobId, session: Option<String>, earlier: impl Iterator<Item = TokenUsage>) -> Self {
        let earlier_usage = earlier.fold(TokenUsage::default(), |sum, usage| added(&sum, &usage));
        Self { id, session, answer: None, error: None, denied: Vec::new(), usage: None, earlier_usage }
    }

    pub fn log(&self, message: &str) {
        let message = shortened(message, MESSAGE_BYTES);
        let line =
            json!({ "type": "progress", "task_id": self.id, "ts": Timestamp::now(), "message": message });
        // Only a dead keeper refuses it, and the result is stored all the same.
        let _ = std::io::stdout().write_all(format!("{line}\n").as_bytes());
    }

    /// The last thing said is the answer.
    pub fn said(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.log(text);
            self.answer = Some(text.to_owned());
        }
    }

    pub fn called(&self, tool: &str, input: &Value) {
        self.log(&describe_call(tool, input));
    }

    pub fn failed(&mut self, cause: &str) {
        self.log(&format!("error: {cause}"));
        self.error = Some(shortened(cause, MESSAGE_BYTES));
    }

    pub fn deny(&mut self, what: &str) {
        let what = shortened(what, SUBJECT_BYTES);
        if self.denied.len() < MOST_DENIALS && !self.denied.contains(&what) {
            self.log(&format!("denied: {what}"));
            self.denied.push(what);
        }
    }

    pub fn add_usage(&mut self, more: &TokenUsage) {
        self.usage = Some(added(&self.usage.take().unwrap_or_default(), more));
    }

    /// For a host that counts from the start of the conversation.
    pub fn set_conversation_usage(&mut self, total: &TokenUsage) {
        let earlier = &self.earlier_usage;
        self.usage = Some(TokenUsage {
            input_tokens: total.input_tokens.saturating_sub(earlier.input_tokens),
            output_tokens: total.output_tokens.saturating_sub(earlier.output_tokens),
            cache_read_tokens: total.cache_read_tokens.saturating_sub(earlier.cache_read_tokens),
            cache_write_tokens: total.cache_write_tokens.saturating_sub(earlier.cache_write_tokens),
            cost_usd: total.cost_usd.map(|cost| (cost - earlier.cost_usd.unwrap_or(0.0)).max(0.0)),
        });
    }

    pub fn usage(&self) -> Option<TokenUsage> {
        self.usage.clone()
    }
}

fn added(a: &TokenUsage, b: &TokenUsage) -> TokenUsage {
    TokenUsage {
        input_tokens: a.input_tokens.saturating_add(b.input_tokens),
        output_tokens: a.output_tokens.saturating_add(b.output_tokens),
        cache_read_tokens: a.cache_read_tokens.saturating_add(b.cache_read_tokens),
        cache_write_tokens: a.cache_write_tokens.saturating_add(b.cache_write_tokens),
        cost_usd: a.cost_usd.into_iter().chain(b.cost_usd).reduce(|a, b| a + b),
    }
}

/// Such as `bash: cargo test`.
pub fn describe_call(tool: &str, input: &Value) -> String {
    const SUBJECTS: [&str; 8] =
        ["command", "pattern", "path", "file_path", "filePath", "url", "query", "description"];
    match SUBJECTS.iter().find_map(|key| input[key].as_str()) {
        Some(subject) => format!("{tool}: {}", shortened(subject, SUBJECT_BYTES)),
        None => tool.to_owned(),
    }
}

fn shortened(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    }
}
