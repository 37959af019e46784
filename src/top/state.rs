//! What is selected, and what each key does. Nothing here does input or output.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::tree::{self, Kind, Row};
use crate::job::{Input, Job, JobKey};
use crate::render::words;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Mode {
    #[default]
    Browse,
    Search,
    /// Names its job, since the selection can move while the question is open.
    ConfirmKill(JobKey),
    /// The log fills the screen, scrolled back by this many lines.
    Log(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action {
    Quit,
    Kill(JobKey),
    Keep(JobKey),
    Attach(JobKey),
}

#[derive(Default)]
pub(super) struct State {
    /// Oldest first.
    pub jobs: Vec<Job>,
    pub rows: Vec<Row>,
    /// An index into `rows`; never a heading.
    pub cursor: usize,
    pub mode: Mode,
    pub search: String,
    pub hides_finished: bool,
    /// Stands in for the keys until the next key press.
    pub message: Option<String>,
    /// The first row on screen, and how many fit.
    pub first_row: usize,
    pub page: usize,
    pub log_page: usize,
}

impl State {
    /// The cursor stays on its job, wherever that moves.
    pub fn set_jobs(&mut self, jobs: Vec<Job>) {
        let selected = self.selected().map(|job| job.key);
        self.jobs = jobs;
        self.arrange(selected);
    }

    /// Scrolls the cursor into view, with the headings just above it, given the height of both panes.
    pub fn fit(&mut self, rows: usize, log_lines: usize) {
        (self.page, self.log_page) = (rows, log_lines);
        let above = self.rows.iter().take(self.cursor).rev();
        let headings = above.take_while(|row| row.kind != Kind::Job).count();
        let last_start = self.rows.len().saturating_sub(rows).min(self.cursor - headings);
        self.first_row = self.first_row.min(last_start).max((self.cursor + 1).saturating_sub(rows));
    }

    pub fn selected(&self) -> Option<&Job> {
        self.rows.get(self.cursor).map(|row| &self.jobs[row.job])
    }

    pub fn job(&self, key: JobKey) -> Option<&Job> {
        self.jobs.iter().find(|job| job.key == key)
    }

    pub fn visible_jobs(&self) -> impl Iterator<Item = &Job> {
        let rows = self.rows.iter().skip(self.first_row).take(self.page);
        rows.filter(|row| row.kind == Kind::Job).map(|row| &self.jobs[row.job])
    }

    pub fn press(&mut self, key: KeyEvent) -> Option<Action> {
        self.message = None;
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return (key.code == KeyCode::Char('c')).then_some(Action::Quit);
        }
        match self.mode {
            Mode::Browse => return self.browse(key.code),
            Mode::Search => self.type_search(key.code),
            Mode::Log(back) => self.scroll_log(back, key.code),
            Mode::ConfirmKill(job) => {
                self.mode = Mode::Browse;
                return matches!(key.code, KeyCode::Char('y' | 'Y')).then_some(Action::Kill(job));
            }
        }
        None
    }

    fn browse(&mut self, key: KeyCode) -> Option<Action> {
        match key {
            KeyCode::Esc if !self.search.is_empty() => self.type_search(key),
            KeyCode::Char('q') | KeyCode::Esc => return Some(Action::Quit),
            KeyCode::Char('/') => self.mode = Mode::Search,
            KeyCode::Enter if self.selected().is_some() => self.mode = Mode::Log(0),
            KeyCode::Char('f') => {
                self.hides_finished = !self.hides_finished;
                self.arrange(self.selected().map(|job| job.key));
            }
            KeyCode::Char(letter @ ('x' | 'p' | 'a')) => return self.act(letter),
            _ => self.move_cursor(self.distance(key)),
        }
        None
    }

    fn act(&mut self, letter: char) -> Option<Action> {
        let job = self.selected()?;
        match letter {
            _ if !job.is_running() => self.message = Some(format!("{} has ended", job.id)),
            'x' => self.mode = Mode::ConfirmKill(job.key),
            'p' => return Some(Action::Keep(job.key)),
            _ if job.launch.input == Input::Terminal => return Some(Action::Attach(job.key)),
            _ => self.message = Some(format!("{} has no terminal: it was started without --tty", job.id)),
        }
        None
    }

    fn type_search(&mut self, key: KeyCode) {
        match key {
            KeyCode::Char(letter) => self.search.push(letter),
            KeyCode::Backspace => drop(self.search.pop()),
            KeyCode::Enter => self.mode = Mode::Browse,
            KeyCode::Esc => (self.mode, self.search) = (Mode::Browse, String::new()),
            _ => return self.move_cursor(self.distance(key)),
        }
        self.arrange(self.selected().map(|job| job.key));
    }

    fn scroll_log(&mut self, back: usize, key: KeyCode) {
        self.mode = match key {
            KeyCode::Char('q') | KeyCode::Esc | KeyCode::Enter => Mode::Browse,
            _ => Mode::Log(back.saturating_add_signed(-self.distance(key))),
        };
    }

    /// How many lines a key moves down.
    fn distance(&self, key: KeyCode) -> isize {
        let page = if matches!(self.mode, Mode::Log(_)) { self.log_page } else { self.page } as isize;
        match key {
            KeyCode::Down | KeyCode::Char('j') => 1,
            KeyCode::Up | KeyCode::Char('k') => -1,
            KeyCode::PageDown | KeyCode::Char(' ') => page,
            KeyCode::PageUp => -page,
            KeyCode::End | KeyCode::Char('G') => isize::MAX,
            KeyCode::Home | KeyCode::Char('g') => -isize::MAX,
            _ => 0,
        }
    }

    fn move_cursor(&mut self, distance: isize) {
        let target = self.cursor.saturating_add_signed(distance).min(self.rows.len().saturating_sub(1));
        let is_job = |&index: &usize| self.rows.get(index).is_some_and(|row| row.kind == Kind::Job);
        let above = (0..=target).rev().find(is_job).filter(|_| distance < 0);
        self.cursor = above.or((target..self.rows.len()).find(is_job)).unwrap_or(0);
    }

    fn arrange(&mut self, selected: Option<JobKey>) {
        let search = self.search.to_lowercase();
        self.rows = tree::rows(&self.jobs, |job| {
            (job.is_running() || !self.hides_finished)
                && (search.is_empty() || searchable(job).contains(&search))
        });
        let is_selected = |row: &Row| row.kind == Kind::Job && Some(self.jobs[row.job].key) == selected;
        self.cursor = self.rows.iter().position(is_selected).unwrap_or(self.cursor);
        self.move_cursor(0);
    }
}

fn searchable(job: &Job) -> String {
    let agent = job.task.as_ref().map_or("", |task| &task.agent);
    let (launch, scope) = (&job.launch, &job.scope);
    let name = launch.name.as_deref().unwrap_or_default();
    let status = words::state(job);
    format!("{} {name} {agent} {status} {} {} {}", job.id, launch.command(), scope.host, launch.cwd.lossy())
        .to_lowercase()
}
