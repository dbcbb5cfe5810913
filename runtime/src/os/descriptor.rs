//! Writing to a descriptor that the host shares with us, such as standard error.
#![allow(unsafe_code)]

use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Stat, fstat};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdout};

use super::signals::without_write_signals;

/// Writes without the standard library's lock on the stream, which another thread may hold at exit.
/// If the descriptor does not block, this waits for room instead of failing.
#[derive(Debug)]
pub(super) struct Writer<F>(pub(super) F);

impl<F: AsFd> Write for Writer<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(&self.0, bytes) {
                Err(Errno::AGAIN) => poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?,
                result => return Ok(result?),
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) fn is_same_file(a: &Stat, b: &Stat) -> bool {
    (a.st_dev, a.st_ino) == (b.st_dev, b.st_ino)
}

/// The host's descriptor `number`, ready for text that follows what the host has printed so far.
pub(super) fn of_host(number: RawFd) -> Writer<BorrowedFd<'static>> {
    // SAFETY: the user named this descriptor. It is only written to, which fails if it is not open.
    let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
    if let (Ok(own), Ok(standard)) = (fstat(descriptor), fstat(stdout()))
        && is_same_file(&own, &standard)
    {
        flush_c_stdout();
    }
    Writer(descriptor)
}

/// C flushes its streams only after the exit hooks, which would cut one of the host's lines in two.
fn flush_c_stdout() {
    unsafe extern "C" {
        #[link_name = "stdout"]
        static C_STDOUT: *mut libc::FILE;
        fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
        fn funlockfile(stream: *mut libc::FILE);
    }
    // SAFETY: the standard stream always exists, and is flushed only while this thread has its lock.
    unsafe {
        if ftrylockfile(C_STDOUT) == 0 {
            libc::fflush(C_STDOUT);
            funlockfile(C_STDOUT);
        }
    }
}

/// Writes `text` to standard error. Its ANSI styles are kept only on a terminal.
pub(crate) fn write_stderr(text: &str) -> io::Result<()> {
    let text = match anstream::AutoStream::choice(&io::stderr()) {
        anstream::ColorChoice::Never => anstream::adapter::strip_str(text).to_string(),
        _ => text.to_owned(),
    };
    without_write_signals(|| of_host(stderr().as_raw_fd()).write_all(text.as_bytes()))
}
