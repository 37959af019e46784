//! Waiting on several descriptors and one deadline.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interest {
    Read,
    Write,
}

/// A hang-up or an error counts as ready, so that the next read or write reports it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ready {
    pub read: bool,
    pub write: bool,
}

/// Like `poll`, for sources that each have a label. Gives the labels of those that are ready.
pub fn poll_labelled<T>(sources: Vec<(T, (BorrowedFd<'_>, Interest))>, deadline: Option<Instant>) -> Vec<T> {
    let (labels, sources): (Vec<_>, Vec<_>) = sources.into_iter().unzip();
    let ready = labels.into_iter().zip(poll(&sources, deadline));
    ready.filter(|(_, ready)| ready.read || ready.write).map(|(label, _)| label).collect()
}

/// Waits until a descriptor is ready or the deadline passes. Gives one `Ready` per source, in order.
pub fn poll(sources: &[(BorrowedFd<'_>, Interest)], deadline: Option<Instant>) -> Vec<Ready> {
    let flags = |interest| match interest {
        Interest::Read => PollFlags::IN,
        Interest::Write => PollFlags::OUT,
    };
    let mut fds: Vec<_> =
        sources.iter().map(|&(fd, interest)| PollFd::from_borrowed_fd(fd, flags(interest))).collect();
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        // macOS refuses a timeout that overflows an `int` of milliseconds; callers loop anyway.
        let timeout = left.map(|left| Timespec {
            tv_sec: left.as_secs().min(1_000_000) as _,
            tv_nsec: left.subsec_nanos() as _,
        });
        // Any other failure is a passing lack of memory, and reads as "nothing is ready".
        if rustix::event::poll(&mut fds, timeout.as_ref()) != Err(rustix::io::Errno::INTR) {
            break;
        }
    }
    let broken = PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL;
    let ready = |(fd, &(_, interest)): (&PollFd<'_>, &(_, Interest))| Ready {
        read: interest == Interest::Read && fd.revents().intersects(PollFlags::IN | broken),
        write: interest == Interest::Write && fd.revents().intersects(PollFlags::OUT | broken),
    };
    fds.iter().zip(sources).map(ready).collect()
}
