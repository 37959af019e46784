//! `tend attach`. Keys go straight to the job's terminal and are written nowhere else.

use std::io::{IsTerminal, Write, stdin, stdout};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use rustix::termios::{self, OptionalActions};

use super::caller::Caller;
use super::say;
use crate::job::Input;
use crate::keeper::control;
use crate::os::{self, Interest, Signal, Signals};
use crate::protocol::keeper::{FromKeeper, ToKeeper};
use crate::protocol::{Connection, Frame, Stream};

/// Ctrl+], as in telnet.
const DETACH_KEY: u8 = 0x1d;
const ENTER_SCREEN: &str = "\x1b[?1049h";
/// Undoes the modes that the job may have set: colours, mouse, pasting, keypad and cursor.
const LEAVE_SCREEN: &str =
    "\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2004l\x1b[?1l\x1b>\x1b[?25h\x1b[?1049l";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  tend attach login      Ctrl+] detaches, and the job goes on")]
pub struct Args {
    /// An id or a name
    job: String,
}

pub fn run(args: &Args, caller: &Caller) -> Result<ExitCode> {
    let (_, job) = caller.find(&args.job)?;
    ensure!(job.launch.input == Input::Terminal, "{} has no terminal; start it with --tty", job.id);
    ensure!(
        stdin().is_terminal() && stdout().is_terminal(),
        "attaching needs a terminal; `tend send` does not"
    );
    let mut keeper = control::connect(&job)?.connection;
    let signals = Signals::new(&[Signal::WINCH, Signal::TERM, Signal::HUP])?;
    say(&format!("attached to {}; Ctrl+] detaches", job.id));
    let cooked = termios::tcgetattr(stdin())?;
    let mut raw = cooked.clone();
    raw.make_raw();
    termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
    let relayed = show(ENTER_SCREEN.as_bytes()).and_then(|()| relay(&mut keeper, &signals));
    termios::tcsetattr(stdin(), OptionalActions::Now, &cooked)?;
    show(LEAVE_SCREEN.as_bytes())?;
    relayed?;
    say(&format!("{} {}", job.id, if keeper.has_ended() { "has ended" } else { "goes on" }));
    Ok(ExitCode::SUCCESS)
}

fn show(bytes: &[u8]) -> Result<()> {
    stdout().write_all(bytes)?;
    Ok(stdout().flush()?)
}

fn tell_size(keeper: &mut Connection) -> Result<()> {
    let size = termios::tcgetwinsize(stdout())?;
    keeper.send(&ToKeeper::Attach { rows: size.ws_row, columns: size.ws_col });
    Ok(())
}

fn relay(keeper: &mut Connection, signals: &Signals) -> Result<()> {
    tell_size(keeper)?;
    let keyboard = stdin();
    while !keeper.has_ended() {
        let own = [(keyboard.as_fd(), Interest::Read), (signals.as_fd(), Interest::Read)];
        let ready = os::poll(&own.into_iter().chain(keeper.interests()).collect::<Vec<_>>(), None);
        if ready[0].read {
            let mut keys = [0; 4096];
            let read = rustix::io::read(&keyboard, &mut keys)?;
            let detach_at = keys[..read].iter().position(|&key| key == DETACH_KEY);
            keeper.send_bytes(Stream::Input, &keys[..detach_at.unwrap_or(read)]);
            if read == 0 || detach_at.is_some() {
                return Ok(());
            }
        }
        for received in signals.drain() {
            if received.signal != Signal::WINCH {
                return Ok(());
            }
            tell_size(keeper)?;
        }
        keeper.transfer();
        while let Some(frame) = keeper.next_frame() {
            match frame {
                Frame::Bytes(_, bytes) => show(&bytes)?,
                Frame::Message(FromKeeper::Refused { reason, .. }) => bail!(reason),
                Frame::Message(_) | Frame::Malformed { .. } => {}
            }
        }
    }
    Ok(())
}
