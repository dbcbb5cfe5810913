//! Reading profiles and writing results.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use stagelight::Profile;
use stagelight::host::write_atomically;

pub(crate) fn load(path: &Path) -> Result<Profile> {
    Profile::load(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Writes a file whole or not at all; with no path, writes to standard output.
pub(crate) fn write(
    path: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    match path {
        Some(path) => {
            write_atomically(path, fill).with_context(|| format!("cannot write {}", path.display()))
        }
        None => print(io::BufWriter::new(io::stdout().lock()), fill),
    }
}

/// Prints text with ANSI styles, which stay only on a terminal.
pub(crate) fn print_styled(text: &str) -> Result<()> {
    let mut stdout = anstream::AutoStream::auto(io::stdout().lock());
    print(&mut stdout, |out| out.write_all(text.as_bytes()))
}

/// A reader that has had enough, as `head` does, is no error.
fn print(mut out: impl Write, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    match fill(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to standard output")
        }
        _ => Ok(()),
    }
}
