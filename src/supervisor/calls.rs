//! Commands that someone still waits for.

use anyhow::{Result, anyhow, ensure};

use super::Supervisor;
use super::peers::{Asker, now};
use crate::job::{EndedBy, Launch, Program, Report};
use crate::keeper;
use crate::protocol::host::{Event, Origin, Run};
use crate::protocol::keeper::{FromKeeper, Live, Spec, Start, ToKeeper};
use crate::protocol::{Connection, Frame};
use crate::render::command;

/// The most that Pi's own timers can wait.
const LONGEST_TIMEOUT_SECONDS: f64 = 2_147_483.647;

pub struct Call {
    pub keeper: Connection,
    pub session: String,
    purpose: Purpose,
}

enum Purpose {
    Run {
        asker: Asker,
        launch: Box<Launch>,
        origin: Origin,
    },
    /// A shell wrapper waits for it; we can only move or stop it.
    Wrapper,
    /// A task's keeper that is starting. The store tells how that went.
    Task,
}

impl Supervisor {
    pub fn prepare_keeper(&mut self) {
        if self.idle_keeper.is_none() {
            // The command that needs one tries again, and reports the failure.
            self.idle_keeper = keeper::spawn_idle().ok().map(|(keeper, _)| keeper);
        }
    }

    fn start_keeper(&mut self, spec: &Spec, purpose: Purpose) -> Result<()> {
        let idle = self.idle_keeper.take().and_then(|mut idle| {
            idle.connection.transfer();
            (!idle.connection.has_ended()).then_some(idle)
        });
        let mut keeper = idle.map_or_else(|| keeper::spawn_idle().map(|(keeper, _)| keeper), Ok)?.connection;
        keeper.send(spec);
        let id = self.serial();
        self.calls.insert(id, Call { keeper, session: spec.scope.session.clone(), purpose });
        self.prepare_keeper();
        Ok(())
    }

    pub fn start_task_keeper(&mut self, spec: &Spec) -> Result<()> {
        self.start_keeper(spec, Purpose::Task)
    }

    pub fn start_command(&mut self, asker: Asker, run: Run) -> Result<()> {
        let config = self.config(&run.session);
        let program = Program::Script {
            shell: run.shell.as_str().into(),
            login: config.jobs.login_shell,
            prefix: run.prefix,
            text: run.command.into(),
        };
        let launch = Launch {
            timeout_ms: run.timeout.map(timeout_ms).transpose()?,
            memory_limit: config.jobs.memory_limit,
            ..Launch::new(program, run.cwd.into())
        };
        launch.check()?;
        let threshold = config.jobs.background_after().map(|after| after.as_millis() as u64);
        let (start, live) = match run.origin {
            _ if run.background == Some(true) => (Start::Background, Live::Nothing),
            Origin::Model => (Start::MoveAfter(threshold), Live::Tail),
            Origin::Script => (Start::ListAfter(threshold), Live::Tail),
            Origin::User => (Start::ListAfter(threshold), Live::Additions),
        };
        let mut spec = Spec::new(launch.clone(), self.scope(&run.session), start, live);
        spec.extra_env = self.session(&run.session).variables.clone();
        spec.extra_env.insert("TEND_SHELL".into(), run.shell);
        if let Some(bin) = &self.bin_folder {
            // Last, so that the user's own order of folders holds.
            let path = run.env.get("PATH").filter(|path| !path.is_empty());
            spec.extra_env.extend(path.map(|path| ("PATH".to_owned(), format!("{path}:{}", bin.display()))));
        }
        (spec.env, spec.call_id, spec.raw, spec.outlives_caller) =
            (Some(run.env), run.call_id, run.origin == Origin::Script, true);
        if run.origin == Origin::User {
            // What `!!` prints is not for the model.
            spec.report = Report::Never;
            spec.extra_env.insert("TEND_ACTOR".into(), "user".into());
        }
        self.start_keeper(&spec, Purpose::Run { asker, launch: Box::new(launch), origin: run.origin })
    }

    pub fn follow_wrapper(&mut self, session: String, keeper: Connection) {
        self.session(&session).rows_changed = true;
        let id = self.serial();
        self.calls.insert(id, Call { keeper, session, purpose: Purpose::Wrapper });
    }

    pub fn count_wrappers(&self, session: &str) -> usize {
        self.calls
            .values()
            .filter(|call| call.session == session && matches!(call.purpose, Purpose::Wrapper))
            .count()
    }

    pub fn serve_call(&mut self, id: u64) {
        let Some(mut call) = self.calls.remove(&id) else { return };
        call.keeper.transfer();
        while let Some(frame) = call.keeper.next_frame() {
            let Frame::Message(message) = frame else { continue };
            match (message, &call.purpose) {
                (FromKeeper::Progress { output }, Purpose::Run { asker, .. })
                    if !self.is_slow(asker.peer) =>
                {
                    let truncation = command::truncation(&output, None);
                    self.tell(
                        asker.peer,
                        &Event::Progress { request: asker.request, text: output.text, truncation },
                    );
                }
                (FromKeeper::Answer(mut answer), Purpose::Run { asker, launch, origin }) => {
                    answer.warnings.drain(..).for_each(|warning| self.warn(warning));
                    let job = answer.job.as_ref().map(|job| job.key);
                    self.reply_if_due(*asker, now(command::run_result(*answer, launch, *origin)));
                    // A `hold` may follow at once, and must find the job.
                    return job.into_iter().for_each(|key| self.reload(key));
                }
                (FromKeeper::Refused { reason, .. }, Purpose::Run { asker, .. }) => {
                    return self.reply_if_due(*asker, Err(anyhow!(reason)));
                }
                _ => {}
            }
        }
        match call.purpose {
            Purpose::Task if call.keeper.backlog() == 0 => {}
            _ if !call.keeper.has_ended() => drop(self.calls.insert(id, call)),
            Purpose::Run { asker, .. } => self.reply_if_due(asker, Err(anyhow!(command::KEEPER_LOST))),
            Purpose::Wrapper | Purpose::Task => self.session(&call.session).rows_changed = true,
        }
    }

    pub fn cancel_call(&mut self, cancelled: Asker) {
        let is_it =
            |call: &&mut Call| matches!(call.purpose, Purpose::Run { asker, .. } if asker == cancelled);
        for call in self.calls.values_mut().filter(is_it) {
            call.keeper.send(&ToKeeper::Stop { by: EndedBy::Caller, signal: None });
        }
    }

    pub fn stop_calls(&mut self, session: &str, by: EndedBy) {
        for call in self.calls.values_mut().filter(|call| call.session == session) {
            call.keeper.send(&ToKeeper::Stop { by, signal: None });
        }
    }

    /// A script waits for its command's result, so only the model's own calls move.
    pub fn move_calls(&mut self, session: &str) -> usize {
        let can_move = |call: &&mut Call| {
            matches!(call.purpose, Purpose::Wrapper | Purpose::Run { origin: Origin::Model, .. })
        };
        let movable = self.calls.values_mut().filter(|call| call.session == session).filter(can_move);
        movable.map(|call| call.keeper.send(&ToKeeper::Background)).count()
    }
}

fn timeout_ms(seconds: f64) -> Result<u64> {
    ensure!(seconds > 0.0, "Invalid timeout: must be a finite number of seconds");
    ensure!(
        seconds <= LONGEST_TIMEOUT_SECONDS,
        "Invalid timeout: maximum is {LONGEST_TIMEOUT_SECONDS} seconds"
    );
    Ok((seconds * 1000.0).round() as u64)
}
