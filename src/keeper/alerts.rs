//! What a keeper looks out for while its command runs: readiness, matching lines, a prompt on a
//! terminal, and memory use. Only a port and memory are sampled, as no system announces those.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::termios::Winsize;

use super::command::{TERMINAL_COLUMNS, TERMINAL_ROWS};
use super::run::Keeper;
use super::timers::Timer;
use crate::job::life::{Event, State};
use crate::job::{EndedBy, Input, Launch};
use crate::os;
use crate::output::{Screen, Watch};
use crate::protocol::keeper::{FromKeeper, Release};
use crate::render;
use crate::store::NoticeKind;

/// Lets the lines after a match arrive, and a burst of matches share a notice.
const MATCH_DELAY: Duration = Duration::from_millis(100);
const MATCH_INTERVAL: Duration = Duration::from_secs(5);
const MEMORY_INTERVAL: Duration = Duration::from_millis(200);
/// A terminal that has been quiet for this long is looked at for a prompt, then at doubling intervals.
const PROMPT_DELAY: Duration = Duration::from_secs(1);
const PROMPT_LOOKS: u32 = 7;
/// A screen is read once it has been still for the first time, or after the second.
const SCREEN_STILL: Duration = Duration::from_millis(150);
const SCREEN_LIMIT: Duration = Duration::from_secs(2);

pub struct Alerts {
    ready_line: Option<Watch>,
    ready_port: Option<u16>,
    watch: Option<Watch>,
    has_matches: bool,
    /// Matches were dropped because the model had enough unread ones.
    missed_matches: bool,
    next_match_at: Instant,
    pub screen: Option<Screen>,
    screen_changed_at: Instant,
    screen_asked_at: Instant,
    prompt_looks: u32,
    /// The model knows of the current prompt. Input makes the next one news again.
    is_prompt_known: bool,
}

impl Alerts {
    pub fn new(launch: &Launch) -> Result<Self> {
        let now = Instant::now();
        Ok(Self {
            ready_line: launch.ready_line.as_deref().map(Watch::new).transpose()?,
            ready_port: launch.ready_port,
            watch: launch.watch.as_deref().map(Watch::new).transpose()?,
            has_matches: false,
            missed_matches: false,
            next_match_at: now,
            screen: (launch.input == Input::Terminal).then(|| Screen::new(TERMINAL_ROWS, TERMINAL_COLUMNS)),
            screen_changed_at: now,
            screen_asked_at: now,
            prompt_looks: 0,
            is_prompt_known: false,
        })
    }
}

impl Keeper {
    pub fn start_alerts(&mut self) {
        if self.spec.launch.is_service() {
            self.timers.set(Timer::ReadyLimit, self.ready_limit());
        }
        if self.alerts.ready_port.is_some() {
            self.timers.set(Timer::PortProbe, Duration::from_millis(5));
        }
        if self.memory_limit().is_some() {
            self.timers.set(Timer::Memory, MEMORY_INTERVAL);
        }
        if self.alerts.screen.is_some() {
            self.expect_new_prompt();
        }
    }

    pub fn match_output(&mut self, bytes: &[u8]) {
        if self.alerts.ready_line.take_if(|line| line.feed(bytes)).is_some() {
            self.release_if_ready();
        }
        if self.alerts.watch.as_mut().is_some_and(|watch| watch.feed(bytes)) {
            self.alerts.has_matches = true;
            self.report_matches_soon();
        }
        if let Some(screen) = &mut self.alerts.screen {
            screen.feed(bytes);
            self.restart_prompt_timer();
        }
    }

    fn ready_limit(&self) -> Duration {
        self.spec.launch.ready_timeout_ms.map_or(self.config.jobs.ready_timeout(), Duration::from_millis)
    }

    pub fn is_awaiting_ready(&self) -> bool {
        self.spec.launch.is_service() && self.has_caller()
    }

    fn release_if_ready(&mut self) {
        let is_alive = matches!(self.state, State::Running | State::Draining(_) | State::Lingering(_));
        let is_met = self.alerts.ready_line.is_none() && self.alerts.ready_port.is_none();
        if is_met && is_alive && self.job.ending.is_none() && self.is_awaiting_ready() {
            self.release(Release::Ready);
        }
    }

    /// Only a socket of this job's own processes counts.
    fn listening_ports(&self) -> Vec<u16> {
        os::listening_ports(&[os::descendants(self.job.keeper.pid())]).concat()
    }

    pub fn probe_port(&mut self) {
        let listening = self.listening_ports();
        if self.alerts.ready_port.take_if(|port| listening.contains(port)).is_some() {
            self.drain();
            self.release_if_ready();
        } else {
            let pause =
                (self.started.elapsed() / 20).clamp(Duration::from_millis(10), Duration::from_millis(200));
            self.timers.set(Timer::PortProbe, pause);
        }
    }

    pub fn give_up_on_ready(&mut self) {
        let listening = self.listening_ports();
        let reason = render::command::not_ready(
            self.alerts.ready_port,
            &self.spec.launch,
            &listening,
            self.ready_limit(),
        );
        self.stop_because(EndedBy::NotReady, reason);
    }

    fn stop_because(&mut self, by: EndedBy, reason: String) {
        if !matches!(self.state, State::Stopping { .. } | State::Holding(_)) {
            self.stop_reason = Some(reason);
            self.handle(Event::Stop(by));
        }
    }

    fn memory_limit(&self) -> Option<u64> {
        self.spec.launch.memory_limit.or(self.config.jobs.memory_limit)
    }

    pub fn check_memory(&mut self) {
        let us = self.job.keeper.pid();
        let used = os::usage(us, &os::descendants(us)).memory_bytes;
        match self.memory_limit() {
            Some(limit) if used > limit => {
                self.stop_because(EndedBy::MemoryLimit, render::command::over_memory(used, limit))
            }
            _ => self.timers.set(Timer::Memory, MEMORY_INTERVAL),
        }
    }

    pub fn report_matches_soon(&mut self) {
        if self.alerts.has_matches && !self.has_caller() && !self.timers.is_set(Timer::Watch) {
            self.timers.set_at(Timer::Watch, self.alerts.next_match_at.max(Instant::now() + MATCH_DELAY));
        }
    }

    pub fn report_matches(&mut self) {
        let Some(mut matches) = self.alerts.watch.as_mut().map(Watch::take) else { return };
        (self.alerts.has_matches, self.alerts.next_match_at) = (false, Instant::now() + MATCH_INTERVAL);
        matches.more |= self.alerts.missed_matches;
        if !matches!(self.state, State::Stopping { .. }) {
            self.alerts.missed_matches = !self.notify(NoticeKind::Watch, &matches.text());
        }
    }

    pub fn expect_new_prompt(&mut self) {
        self.alerts.is_prompt_known = false;
        self.restart_prompt_timer();
    }

    fn restart_prompt_timer(&mut self) {
        (self.alerts.screen_changed_at, self.alerts.prompt_looks) = (Instant::now(), 0);
        if !self.alerts.is_prompt_known && self.job.scope.has_model() {
            self.timers.set(Timer::Prompt, PROMPT_DELAY);
        }
    }

    fn is_at_prompt(&self) -> bool {
        let looks_like_one = || self.alerts.screen.as_ref().is_some_and(Screen::cursor_after_text);
        os::waits_for_terminal_input(self.job.keeper.pid()).unwrap_or_else(looks_like_one)
    }

    pub fn look_for_prompt(&mut self) {
        if self.alerts.is_prompt_known {
            return;
        }
        if !self.has_viewer() && !self.has_caller() && self.is_at_prompt() {
            let screen = self.alerts.screen.as_ref().map(Screen::text).unwrap_or_default();
            self.notify(NoticeKind::Prompt, &screen);
            self.alerts.is_prompt_known = true;
        } else if self.alerts.prompt_looks < PROMPT_LOOKS {
            self.timers.set(Timer::Prompt, PROMPT_DELAY * (1 << self.alerts.prompt_looks));
            self.alerts.prompt_looks += 1;
        }
    }

    pub fn resize_terminal(&mut self, rows: u16, columns: u16) -> Result<()> {
        let screen = self.alerts.screen.as_mut().context("it has no terminal; start it with --tty")?;
        let (rows, columns) = (rows.clamp(2, 500), columns.clamp(2, 1000));
        screen.resize(rows, columns);
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        Ok(rustix::termios::tcsetwinsize(self.pipes.input().context("its terminal has closed")?, size)?)
    }

    pub fn await_screen(&mut self, client: usize) -> Result<()> {
        self.alerts.screen.as_ref().context("it has no terminal")?;
        (self.clients[client].awaits_screen, self.alerts.screen_asked_at) = (true, Instant::now());
        self.send_screens();
        Ok(())
    }

    pub fn send_screens(&mut self) {
        let due =
            (self.alerts.screen_changed_at + SCREEN_STILL).min(self.alerts.screen_asked_at + SCREEN_LIMIT);
        if Instant::now() < due && self.state != State::Ended {
            return self.timers.set_at(Timer::Screen, due);
        }
        let Some(text) = self.alerts.screen.as_ref().map(Screen::text) else { return };
        self.alerts.is_prompt_known |= self.is_at_prompt();
        for client in self.clients.iter_mut().filter(|client| client.awaits_screen) {
            client.awaits_screen = false;
            client.connection.send(&FromKeeper::Screen { text: text.clone() });
        }
    }
}
