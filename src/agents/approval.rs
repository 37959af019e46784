//! A child Pi's dialogs, put to the user of the host at the root of its tree.

use serde_json::{Value, json};

use super::transcript::Transcript;
use crate::job::{JobId, Task};
use crate::output::{clean, plain};
use crate::protocol::host::{Event, Question, Request, RequestId};
use crate::protocol::{Connection, Frame, SupervisorClient};
use crate::store::Folder;

const YES: &str = "Yes";

pub enum DialogKind {
    Confirm,
    Select(Vec<String>),
    Text,
}

pub struct Dialog {
    pub id: Value,
    pub title: String,
    pub kind: DialogKind,
    pub timeout_ms: Option<u64>,
}

impl Dialog {
    /// The message that closes it. With no choice, what it asked for is denied.
    pub fn response(&self, choice: Option<&str>, transcript: &mut Transcript) -> Value {
        let (field, value) = match (&self.kind, choice) {
            (_, None) => ("cancelled", json!(true)),
            (DialogKind::Confirm, Some(choice)) => ("confirmed", json!(choice == YES)),
            (DialogKind::Select(_) | DialogKind::Text, Some(choice)) => ("value", json!(choice)),
        };
        if choice.is_none() || value == false {
            transcript.deny(&self.title.split_whitespace().collect::<Vec<_>>().join(" "));
        }
        json!({ "type": "extension_ui_response", "id": self.id, field: value })
    }
}

/// A dialog that waits for the user. Dropping it withdraws the question.
pub struct Asked {
    pub dialog: Dialog,
    supervisor: SupervisorClient,
    request: RequestId,
}

impl Asked {
    /// Gives the dialog back if the root has no supervisor, and so nobody to ask.
    pub fn put(dialog: Dialog, id: &JobId, task: &Task) -> Result<Self, Box<Dialog>> {
        let connect = |folder: Folder| SupervisorClient::connect(task.root, folder.path()).ok();
        let Some(mut supervisor) = Folder::locate().ok().and_then(connect) else { return Err(dialog.into()) };
        let request = supervisor.tell(Request::Ask(Question {
            session: task.root_session.clone(),
            title: format!("{} ({id}) asks: {}", plain(&task.agent), clean(dialog.title.as_bytes())),
            options: match &dialog.kind {
                DialogKind::Confirm => vec![YES.to_owned(), "No".to_owned()],
                DialogKind::Select(options) => options.clone(),
                DialogKind::Text => Vec::new(),
            },
            timeout_ms: dialog.timeout_ms,
        }));
        Ok(Self { dialog, supervisor, request })
    }

    pub fn connection(&self) -> &Connection {
        &self.supervisor.connection
    }

    /// The dialog's response, once the user has answered or cannot.
    pub fn response(&mut self, transcript: &mut Transcript) -> Option<Value> {
        let connection = &mut self.supervisor.connection;
        connection.transfer();
        while let Some(frame) = connection.next_frame() {
            if let Frame::Message(Event::Reply { id, ok, .. }) = frame
                && id == self.request
            {
                return Some(self.dialog.response(ok.as_str(), transcript));
            }
        }
        connection.has_ended().then(|| self.dialog.response(None, transcript))
    }
}
