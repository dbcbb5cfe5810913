//! Writing a file as the shell's `>` would, but atomically wherever that is possible.
//!
//! | the path names | what happens |
//! |---|---|
//! | one of this process's descriptors, or the file behind standard output or error | The text goes through that descriptor, after the host's own. |
//! | a pipe or a device | The text is appended. |
//! | nothing yet, or a file that a new one can stand in for | A draft is written, synced and renamed. |
//! | any other file: one with hard links, another owner, or a mount of its own | It is overwritten in place. |

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rustix::fs::{fstat, stat};
use rustix::stdio::{stderr, stdout};
use tempfile::NamedTempFile;

use super::descriptor::{self, Writer, is_same_file};
use super::signals::without_write_signals;

/// The kernel follows no more symbolic links than this.
const MAX_LINKS: usize = 40;

/// What a path leads to.
pub(super) enum Destination {
    Descriptor(RawFd),
    Stream,
    /// A regular file, or none yet, at this path. Its last part is not a symbolic link.
    File(PathBuf),
}

impl Destination {
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        if let Ok(named) = stat(path) {
            let is_named = |own: &_| fstat(own).is_ok_and(|own| is_same_file(&own, &named));
            if let Some(own) = [stdout(), stderr()].into_iter().find(is_named) {
                return Ok(Self::Descriptor(own.as_raw_fd()));
            }
        }
        let own_descriptors = Path::new("/proc/self/fd").canonicalize().ok();
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let folder = path.parent().unwrap_or(&path).canonicalize()?;
            let number = path.file_name().and_then(|name| name.to_str()?.parse::<u16>().ok());
            if let Some(number) = number.filter(|_| own_descriptors.as_ref() == Some(&folder)) {
                return Ok(Self::Descriptor(number.into()));
            }
            match path.read_link() {
                // A link in `/proc` stands for an open file, and its text need not be a path.
                _ if folder.starts_with("/proc") => return Ok(Self::Stream),
                Ok(target) => path = folder.join(target),
                Err(_) if path.metadata().is_ok_and(|it| !it.is_file()) => return Ok(Self::Stream),
                Err(_) => return Ok(Self::File(path)),
            }
        }
        Err(rustix::io::Errno::LOOP.into())
    }
}

/// Whether `path` can only be added to: it is a device, a pipe, or an open descriptor.
pub fn is_stream(path: &Path) -> bool {
    matches!(Destination::of(path), Ok(Destination::Descriptor(_) | Destination::Stream))
}

/// Gives the file at `path` what `fill` writes. After an error, a regular file is as it was.
pub fn write_file(
    path: &Path,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    without_write_signals(|| match Destination::of(path)? {
        Destination::Descriptor(number) => buffered(descriptor::of_host(number), fill),
        Destination::Stream => buffered(stream_options(0).open(path)?, fill),
        Destination::File(path) => match open_existing(&path)? {
            Some(old) => replace(&path, &old, fill).map(drop),
            None => Ok(draft(&path, None)?.filled(fill)?.persist(&path).map(drop)?),
        },
    })
}

fn stream_options(flags: libc::c_int) -> std::fs::OpenOptions {
    let mut options = File::options();
    // Without the flag, a daemon that names a terminal could make it its controlling terminal.
    options.append(true).custom_flags(libc::O_NOCTTY | flags);
    options
}

/// Opens a pipe or a device, but gives a named pipe only a moment to find a reader.
pub(super) fn open_stream_now(path: &Path) -> io::Result<impl Write + use<>> {
    for _ in 0..10 {
        match stream_options(libc::O_NONBLOCK).open(path) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                std::thread::sleep(Duration::from_millis(25));
            }
            opened => return opened.map(Writer),
        }
    }
    Err(io::Error::new(ErrorKind::BrokenPipe, "nothing is reading from it"))
}

pub(super) fn buffered(
    writer: impl Write,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut writer = BufWriter::new(writer);
    fill(&mut writer)?;
    writer.flush()
}

/// Opens the file for writing, if there is one. This fails just where the shell would.
pub(super) fn open_existing(path: &Path) -> io::Result<Option<File>> {
    match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// A new file beside the one that it is to become.
pub(super) struct Draft(NamedTempFile);

pub(super) fn draft(path: &Path, old: Option<&File>) -> io::Result<Draft> {
    let old_permissions = old.map(File::metadata).transpose()?.map(|old| old.permissions());
    let file = tempfile::Builder::new()
        .prefix(".stagelight")
        .permissions(old_permissions.clone().unwrap_or(Permissions::from_mode(0o666)))
        .tempfile_in(path.parent().unwrap_or(path))
        // The full error names the draft, which means nothing to the user.
        .map_err(|error| error.kind())?;
    // The umask has taken some away.
    old_permissions.map(|permissions| file.as_file().set_permissions(permissions)).transpose()?;
    // The lock tells other processes that the file is in use, from the moment that it has its name.
    let _ = file.as_file().try_lock();
    Ok(Draft(file))
}

impl Draft {
    /// Whether renaming this over `old` would change nothing but the contents.
    fn can_stand_in_for(&self, old: &File) -> bool {
        let identity = |file: &File| {
            let mut attributes = [0; 1024];
            let _ = rustix::fs::flistxattr(file, &mut attributes[..]);
            file.metadata().ok().map(|it| (it.uid(), it.gid(), it.nlink(), attributes))
        };
        identity(self.0.as_file()) == identity(old)
    }

    pub(super) fn filled(
        self,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<NamedTempFile> {
        buffered(self.0.as_file(), fill)?;
        finish(self.0.as_file())?;
        Ok(self.0)
    }
}

/// Gives `old`, which is at `path`, new contents. Returns the file that took its place, if one did.
pub(super) fn replace(
    path: &Path,
    old: &File,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<Option<File>> {
    let mut contents = Vec::new();
    match draft(path, Some(old)) {
        Ok(draft) if draft.can_stand_in_for(old) => match draft.filled(fill)?.persist(path) {
            Ok(new) => return Ok(Some(new)),
            Err(refused) => contents = std::fs::read(refused.file)?,
        },
        _ => fill(&mut contents)?,
    }
    // The end goes first, so that a full disk or a size limit shows before anything old is lost.
    let old_length = old.metadata()?.len();
    let (start, end) = contents.split_at(contents.len().saturating_sub(1).min(old_length as usize));
    old.write_all_at(end, start.len() as u64).inspect_err(|_| _ = old.set_len(old_length))?;
    old.write_all_at(start, 0)?;
    old.set_len(contents.len() as u64)?;
    finish(old).map(|()| None)
}

fn finish(file: &File) -> io::Result<()> {
    // The kernel's own stamp can be milliseconds early, too coarse to compare with a process's start.
    let _ = file.set_modified(SystemTime::now());
    match file.sync_all() {
        // Some file systems have nothing to sync.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Adds a short `line` to a file or a pipe that exists, without ever waiting.
pub(crate) fn append_now(path: &Path, line: &str) -> io::Result<()> {
    without_write_signals(|| {
        stream_options(libc::O_NONBLOCK).open(path)?.write_all(line.as_bytes())
    })
}
