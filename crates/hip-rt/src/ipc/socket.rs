//! Messages of one size over a Unix socket, each with at most one file descriptor.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

/// A verb, the number of an offer, and two words that come with its descriptor.
pub(super) type Message = [u64; 4];

/// Asks for an offer's descriptor. The answer is `GRANTED`, `UNKNOWN` or `FAILED`.
pub(super) const OPEN: u64 = 1;
/// Undoes one `OPEN`. It has no answer.
pub(super) const CLOSE: u64 = 2;
pub(super) const GRANTED: u64 = 3;
pub(super) const UNKNOWN: u64 = 4;
pub(super) const FAILED: u64 = 5;

/// A control message of `SCM_RIGHTS` with one descriptor.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fd: RawFd,
}

const RIGHTS_LENGTH: usize = size_of::<libc::cmsghdr>() + size_of::<RawFd>();

/// An abstract address, which leaves no file behind.
pub(super) fn address_of(server: u128) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("barehip-{server:032x}"))
}

/// An abstract address has no permissions, so each end asks who the other is.
pub(super) fn check_is_same_user(socket: &UnixStream) -> io::Result<()> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (fd, answer) = (socket.as_raw_fd(), (&raw mut peer).cast());
    // SAFETY: the call writes at most `length` bytes, into `peer`.
    retrying(|| unsafe {
        libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            answer,
            &raw mut length,
        )
    } as isize)?;
    // SAFETY: the call takes no argument and cannot fail.
    if peer.uid != unsafe { libc::geteuid() } {
        return Err(io::Error::new(
            ErrorKind::PermissionDenied,
            "it runs as another user",
        ));
    }
    Ok(())
}

pub(super) fn send(
    socket: &UnixStream,
    mut message: Message,
    fd: Option<&OwnedFd>,
) -> io::Result<()> {
    let mut rights = fd.map(|fd| {
        // SAFETY: zeros are valid for all its fields.
        let mut header: libc::cmsghdr = unsafe { std::mem::zeroed() };
        (header.cmsg_level, header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        header.cmsg_len = RIGHTS_LENGTH as _;
        Rights {
            header,
            fd: fd.as_raw_fd(),
        }
    });
    transfer(&mut message, rights.as_mut(), |header| {
        // SAFETY: the header points to live memory. A closed socket gives an error, and no SIGPIPE.
        unsafe { libc::sendmsg(socket.as_raw_fd(), header, libc::MSG_NOSIGNAL) }
    })
}

pub(super) fn receive(socket: &UnixStream) -> io::Result<(Message, Option<OwnedFd>)> {
    // SAFETY: zeros are valid for all its fields.
    let mut rights: Rights = unsafe { std::mem::zeroed() };
    let mut message = Message::default();
    let result = transfer(&mut message, Some(&mut rights), |header| {
        // SAFETY: the header points to live memory, of the sizes that it gives.
        unsafe { libc::recvmsg(socket.as_raw_fd(), header, libc::MSG_CMSG_CLOEXEC) }
    });
    let has_fd = (rights.header.cmsg_level, rights.header.cmsg_type)
        == (libc::SOL_SOCKET, libc::SCM_RIGHTS)
        && rights.header.cmsg_len as usize == RIGHTS_LENGTH;
    // SAFETY: Linux just opened it for us.
    let fd = has_fd.then(|| unsafe { OwnedFd::from_raw_fd(rights.fd) });
    result.map(|()| (message, fd))
}

/// Linux never splits a message this small, so a short one means that the other end has gone.
fn transfer(
    message: &mut Message,
    rights: Option<&mut Rights>,
    call: impl Fn(*mut libc::msghdr) -> isize,
) -> io::Result<()> {
    let mut bytes = libc::iovec {
        iov_base: message.as_mut_ptr().cast(),
        iov_len: size_of::<Message>(),
    };
    // SAFETY: zeros are valid for all its fields.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    (header.msg_iov, header.msg_iovlen) = (&raw mut bytes, 1);
    if let Some(rights) = rights {
        header.msg_control = std::ptr::from_mut(rights).cast();
        header.msg_controllen = RIGHTS_LENGTH as _;
    }
    match retrying(|| call(&raw mut header))? == size_of::<Message>() {
        true => Ok(()),
        false => Err(io::Error::new(
            ErrorKind::UnexpectedEof,
            "it closed the connection",
        )),
    }
}

/// Makes a system call until no signal interrupts it.
pub(super) fn retrying(mut call: impl FnMut() -> isize) -> io::Result<usize> {
    loop {
        match usize::try_from(call()).map_err(|_| io::Error::last_os_error()) {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Zeros in memory, as a file that nobody can shorten under another's mapping.
pub(super) fn shared_file(size: usize) -> io::Result<File> {
    let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
    // SAFETY: the name is a terminated string.
    let fd = retrying(|| unsafe { libc::memfd_create(c"barehip".as_ptr(), flags) } as isize)?;
    // SAFETY: Linux just opened it for us.
    let file = unsafe { File::from_raw_fd(fd as RawFd) };
    file.set_len(size as u64)?;
    let (fd, seal) = (file.as_raw_fd(), libc::F_SEAL_SHRINK);
    // SAFETY: the call takes no address.
    retrying(|| unsafe { libc::fcntl(fd, libc::F_ADD_SEALS, seal) } as isize)?;
    Ok(file)
}
