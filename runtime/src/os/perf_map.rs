//! The file in which `perf` looks up the names of JIT-compiled code.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::Duration;

use super::process::launch_time;
use super::signals::without_write_signals;

/// Another JIT in the process may have begun the map a little before this library was loaded.
const STALE_AFTER: Duration = Duration::from_secs(1);

pub(crate) fn append(line: &str) -> io::Result<()> {
    // `perf` fixes the path, and anyone can write to `/tmp`. So a link there is not followed, a pipe
    // is not waited for, and a stranger's file is not used.
    let mut file = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(format!("/tmp/perf-{}.map", std::process::id()))?;
    let found = file.metadata()?;
    if !found.is_file() || found.nlink() != 1 || found.uid() != rustix::process::geteuid().as_raw()
    {
        return Err(ErrorKind::PermissionDenied.into());
    }
    // An earlier process with this id left it, and its names would overlap ours.
    if found.modified()? + STALE_AFTER < launch_time() {
        file.set_len(0)?;
    }
    without_write_signals(|| file.write_all(line.as_bytes()))
}
