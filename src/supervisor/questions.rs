//! Questions for the user: the picker of `ask`, and what a child host wants approved.

use std::time::{Duration, Instant};

use super::Supervisor;
use super::peers::{Asker, Served, now};
use crate::protocol::host::{Event, Question, TaskCall};

pub struct Asked {
    id: u64,
    pub asker: Asker,
    pub deadline: Option<Instant>,
    /// The call that the answer routes, and the rule that said to ask. Without one it is passed back.
    routes: Option<(TaskCall, String)>,
}

impl Supervisor {
    pub fn can_ask(&self) -> bool {
        self.peers.values().any(|peer| peer.interactive)
    }

    pub fn put_question(
        &mut self,
        asker: Asker,
        question: Question,
        routes: Option<(TaskCall, String)>,
    ) -> Served {
        let id = self.serial();
        let deadline =
            question.timeout_ms.and_then(|ms| Instant::now().checked_add(Duration::from_millis(ms)));
        self.questions.push(Asked { id, asker, deadline, routes });
        self.tell_those(|peer| peer.interactive, &Event::Question { id, question });
        Ok(None)
    }

    pub fn relay_question(&mut self, asker: Asker, question: Question) -> Served {
        if self.can_ask() { self.put_question(asker, question, None) } else { now(()) }
    }

    fn withdraw(&mut self, wanted: impl Fn(&Asked) -> bool) -> Option<Asked> {
        let asked = self.questions.remove(self.questions.iter().position(wanted)?);
        self.tell_those(|peer| peer.interactive, &Event::QuestionClosed { id: asked.id });
        Some(asked)
    }

    pub fn answer_question(&mut self, id: u64, choice: Option<String>) {
        let Some(asked) = self.withdraw(|asked| asked.id == id) else { return };
        let served = match asked.routes {
            Some((call, rule)) => self.start_picked_task(asked.asker, call, &rule, choice.as_deref()),
            None => now(choice),
        };
        self.reply_if_due(asked.asker, served);
    }

    pub fn cancel_question(&mut self, asker: Asker) {
        match self.withdraw(|asked| asked.asker == asker) {
            Some(Asked { routes: Some(_), .. }) => {
                self.reply_if_due(asker, Err(anyhow::anyhow!("Task aborted")))
            }
            Some(_) => self.reply(asker, ()),
            None => {}
        }
    }

    pub fn expire_questions(&mut self) {
        let is_over =
            |asked: &&Asked| !self.can_ask() || asked.deadline.is_some_and(|at| at <= Instant::now());
        for id in self.questions.iter().filter(is_over).map(|asked| asked.id).collect::<Vec<_>>() {
            self.answer_question(id, None);
        }
    }
}
