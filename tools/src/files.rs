//! Reading profiles and writing results.

use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result};
use stagelight::Profile;
use stagelight::internal::write_file;

pub(crate) fn load(path: &Path) -> Result<Profile> {
    Profile::load(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file whole or not at all; with no path, writes to standard output.
pub(crate) fn write(
    path: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    match path {
        Some(path) => unless_reader_left(write_file(path, fill))
            .with_context(|| format!("cannot write {}", path.display())),
        None => print(io::BufWriter::new(io::stdout().lock()), fill),
    }
}

/// Checks that [`write()`] could open `path`, without changing the file.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    // Opening and closing a named pipe would end its reader's input.
    if path.metadata().is_ok_and(|existing| existing.file_type().is_fifo()) {
        return Ok(());
    }
    let mut is_open = false;
    let abandoned = write(Some(path), |_| {
        is_open = true;
        Err(io::ErrorKind::Other.into())
    });
    if is_open { Ok(()) } else { abandoned }
}

/// Prints text that has ANSI styles. They are removed unless standard output is a terminal.
pub(crate) fn print_styled(text: &str) -> Result<()> {
    let mut stdout = anstream::AutoStream::auto(io::stdout().lock());
    print(&mut stdout, |out| out.write_all(text.as_bytes()))
}

fn print(mut out: impl Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    unless_reader_left(fill(&mut out).and_then(|()| out.flush()))
        .context("cannot write to standard output")
}

/// Treats a broken pipe as success, because a reader such as `head` may stop early on purpose.
fn unless_reader_left(written: io::Result<()>) -> io::Result<()> {
    written.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}
