//! Named local sockets that only ever join processes of one user.

use std::io;
use std::os::unix::net::{UnixListener, UnixStream};

use super::{Pid, system, uid};

/// Fails with `AddrInUse` while another process listens under this name.
pub fn listen(name: &str) -> io::Result<UnixListener> {
    system::listen(name)
}

/// Fails with `ConnectionRefused` if nobody listens, and `PermissionDenied` if another user does.
pub fn connect(name: &str) -> io::Result<UnixStream> {
    same_user(system::connect(name)?)
}

/// Fails with `PermissionDenied`, having hung up, if the caller is another user.
pub fn accept(listener: &UnixListener) -> io::Result<UnixStream> {
    let (stream, _) = listener.accept()?;
    // macOS hands the listener's non-blocking mode down; Linux does not.
    stream.set_nonblocking(false)?;
    same_user(stream)
}

/// `None` if the peer is outside our PID namespace.
fn peer_pid(stream: &UnixStream) -> Option<Pid> {
    system::peer(stream).ok()?.1
}

/// Whether the peer provably shares our PID, mount and user namespaces.
pub fn same_namespaces(stream: &UnixStream) -> bool {
    peer_pid(stream).is_some_and(system::shares_namespaces)
}

fn same_user(stream: UnixStream) -> io::Result<UnixStream> {
    match system::peer(&stream)? {
        (user, _) if user == uid() => Ok(stream),
        (user, _) => {
            let message = format!("the other end of the socket belongs to user {user}");
            Err(io::Error::new(io::ErrorKind::PermissionDenied, message))
        }
    }
}
