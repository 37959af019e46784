//! Stopping the outer guard because its host has stopped, so that the shell gets its prompt back.

use std::os::fd::AsFd;
use std::time::Duration;

use crate::os::{self, Identity, Interest, Signal};

const WAKE_INTERVAL: Duration = Duration::from_millis(10);

/// Returns once continued. A stopped guard cannot clean up, so a child continues it if the host ends.
pub(super) fn stop_with(host: Identity, signal: Signal) {
    let waker = start_waker(host);
    os::raise_with_default_action(signal);
    waker.into_iter().for_each(os::end_child);
}

fn start_waker(host: Identity) -> Option<Identity> {
    let guard = Identity::current().ok()?;
    if let Some(waker) = os::fork().ok()? {
        return Identity::of(waker).ok();
    }
    // Out of reach of signals to the job. A new child leads no group, so this cannot fail.
    let _ = rustix::process::setsid();
    super::release_descriptors(&[]);
    if let (Ok(Some(host)), Ok(Some(guard))) = (host.exit_notice(), guard.exit_notice()) {
        os::poll(&[(host.as_fd(), Interest::Read), (guard.as_fd(), Interest::Read)], None);
    }
    // The guard may not have stopped yet. It ends this process once it runs on.
    while host.liveness() == os::Liveness::Gone && guard.signal(Signal::CONT).unwrap_or(false) {
        std::thread::sleep(WAKE_INTERVAL);
    }
    os::exit_now(0)
}
