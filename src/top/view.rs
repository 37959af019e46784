//! Draws the tree, the log pane and the keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::meter::{Reading, Readings};
use super::state::{Mode, State};
use super::tree::{Kind, Row};
use crate::job::{Job, Outcome};
use crate::output::plain;
use crate::render::words;

const KEYS: &str = "↑↓ move  enter log  / search  f finished  x kill  p keep  a attach  q quit";
const LOG_KEYS: &str = "↑↓ pgup pgdn scroll  end follow  esc back";
const MAX_CELL_WIDTH: usize = 28;

struct Areas {
    title: Rect,
    table: Rect,
    log: Rect,
    keys: Rect,
}

impl Areas {
    /// The table takes what its rows need, up to three fifths; each area starts with a heading.
    fn new(screen: Rect, state: &State) -> Self {
        let table = match state.mode {
            Mode::Log(_) => 0,
            _ => (state.rows.len().max(2) + 1).min(usize::from(screen.height) * 3 / 5) as u16,
        };
        let heights =
            [Constraint::Length(1), Constraint::Length(table), Constraint::Fill(1), Constraint::Length(1)];
        let [title, table, log, keys] = Layout::vertical(heights).areas(screen);
        Self { title, table, log, keys }
    }
}

/// Tells `state` how much fits, so that only that is measured and read before `draw`.
pub(super) fn fit(screen: Rect, state: &mut State) {
    let Areas { table, log, .. } = Areas::new(screen, state);
    state.fit(table.height.saturating_sub(1).into(), log.height.saturating_sub(1).into());
}

pub(super) fn draw(frame: &mut Frame, state: &mut State, readings: &Readings, log: &str) {
    let areas = Areas::new(frame.area(), state);
    frame.render_widget(title(state), areas.title);
    frame.render_widget(Paragraph::new(table(state, readings, areas.table.width.into())), areas.table);
    draw_log(frame, state, log, areas.log);
    frame.render_widget(keys(state), areas.keys);
}

fn title(state: &State) -> Line<'static> {
    let running = state.jobs.iter().filter(|job| job.is_running()).count();
    let hidden = if state.hides_finished { " (hidden)" } else { "" };
    let counts = format!("  {running} running, {} finished{hidden}", state.jobs.len() - running);
    let search =
        if state.search.is_empty() { String::new() } else { format!("  matching {:?}", state.search) };
    Line::from_iter(["tend top".bold(), counts.into(), search.yellow()])
}

fn table(state: &State, readings: &Readings, width: usize) -> Vec<Line<'static>> {
    if state.rows.is_empty() {
        let hint = if state.jobs.is_empty() {
            "No jobs yet. Try: tend run --background -- sleep 60"
        } else {
            "No job matches."
        };
        return vec![Line::default(), hint.dim().into()];
    }
    let rows = || state.rows.iter().enumerate().skip(state.first_row).take(state.page);
    let jobs = || rows().filter(|(_, row)| row.kind == Kind::Job).map(|(_, row)| (row, &state.jobs[row.job]));
    let cells_of = |row: &Row, job: &Job| cells(row, job, readings.get(&job.key));
    let headings = ["JOB", "STATUS", "TIME", "CPU", "MEM", "PORTS"].map(String::from);
    let mut widths = [3, 7, 5, 4, 6, 5];
    for cells in jobs().map(|(row, job)| cells_of(row, job)) {
        widths
            .iter_mut()
            .zip(cells)
            .for_each(|(width, cell)| *width = cell.width().clamp(*width, MAX_CELL_WIDTH));
    }
    let mut lines =
        vec![Line::from_iter(padded(headings, widths).into_iter().chain(["COMMAND".into()])).dim()];
    for (index, row) in rows() {
        let job = &state.jobs[row.job];
        lines.push(match row.kind {
            Kind::Host => host_heading(job),
            Kind::Session => Line::from_iter([
                row.branch.clone().into(),
                format!("session {}", plain(&job.scope.session)).dim(),
            ]),
            Kind::Job => {
                let mut spans = padded(cells_of(row, job), widths);
                let is_selected = index == state.cursor;
                spans[1].style = if is_selected { Style::new() } else { status_style(job) };
                let room = width.saturating_sub(spans.iter().map(Span::width).sum());
                let line = Line::from_iter(
                    spans.into_iter().chain([format!("{:room$}", command(job, room)).into()]),
                );
                if is_selected { line.reversed() } else { line }
            }
        });
    }
    lines
}

fn host_heading(job: &Job) -> Line<'static> {
    let place = format!("  pid {}  {}", job.scope.owner.pid(), plain(&job.launch.cwd.lossy()));
    Line::from_iter([job.scope.host.to_string().bold(), place.dim()])
}

fn cells(row: &Row, job: &Job, reading: Option<&Reading>) -> [String; 6] {
    let ports = reading.map(|reading| reading.ports.iter().map(u16::to_string).collect::<Vec<_>>().join(","));
    [
        format!("{}{}", row.branch, job.id),
        words::state(job),
        words::duration(job.elapsed_ms()),
        reading
            .and_then(|reading| reading.cpu_percent)
            .map(|percent| format!("{percent}%"))
            .unwrap_or_default(),
        reading.map(|reading| words::size(reading.memory_bytes)).unwrap_or_default(),
        ports.unwrap_or_default(),
    ]
}

/// Numbers are aligned to the right.
fn padded(cells: [String; 6], widths: [usize; 6]) -> Vec<Span<'static>> {
    let pad = |(column, (cell, width)): (usize, (String, usize))| match column {
        2..=4 => format!("{cell:>width$}  ").into(),
        _ => format!("{:width$}  ", words::shorten(&cell, width)).into(),
    };
    cells.into_iter().zip(widths).enumerate().map(pad).collect()
}

fn command(job: &Job, columns: usize) -> String {
    let name = job.launch.name.as_deref().map(|name| format!("{} ", plain(name))).unwrap_or_default();
    words::shorten(&(name + &words::label(job, columns)), columns)
}

/// Only what runs and what went wrong stand out.
fn status_style(job: &Job) -> Style {
    match &job.ending {
        None => Color::Cyan.into(),
        Some(ending) if ending.succeeded() || ending.outcome() == Outcome::Abort => Style::new().dim(),
        Some(_) => Color::Red.into(),
    }
}

fn draw_log(frame: &mut Frame, state: &mut State, log: &str, area: Rect) {
    let title = state
        .selected()
        .map(|job| format!("─ {}  {} ", job.id, command(job, area.width.into())))
        .unwrap_or_default();
    let block = Block::new().borders(Borders::TOP).border_style(Style::new().dim()).title(title);
    let inner = block.inner(area);
    let lines: Vec<_> = log.lines().flat_map(|line| wrap(line, inner.width.into())).collect();
    let mut first = lines.len().saturating_sub(inner.height.into());
    if let Mode::Log(back) = &mut state.mode {
        *back = first.min(*back);
        first -= *back;
    }
    let shown = lines.into_iter().skip(first).take(inner.height.into()).map(Line::from);
    frame.render_widget(Paragraph::new(shown.collect::<Vec<_>>()).block(block), area);
}

/// Breaks at the edge and expands tabs, as a terminal does.
fn wrap(line: &str, width: usize) -> Vec<String> {
    let (mut rows, mut row, mut column) = (Vec::new(), String::new(), 0);
    for character in line.chars() {
        let (shown, count) = if character == '\t' { (' ', 8 - column % 8) } else { (character, 1) };
        let cells = shown.width().unwrap_or(0) * count;
        if column + cells > width {
            rows.push(std::mem::take(&mut row));
            column = 0;
        }
        row.extend(std::iter::repeat_n(shown, count));
        column += cells;
    }
    rows.push(row);
    rows
}

fn keys(state: &State) -> Line<'static> {
    match (state.mode, &state.message) {
        (Mode::ConfirmKill(key), _) => {
            let job =
                state.job(key).map(|job| format!("{} ({})", job.id, command(job, 40))).unwrap_or_default();
            format!("Kill {job}? y/n").bold().into()
        }
        (Mode::Search, _) => {
            Line::from_iter([format!("/{}█", plain(&state.search)).into(), "  enter keep  esc clear".dim()])
        }
        (_, Some(message)) => plain(message).yellow().into(),
        (Mode::Log(_), None) => LOG_KEYS.dim().into(),
        (Mode::Browse, None) => KEYS.dim().into(),
    }
}
