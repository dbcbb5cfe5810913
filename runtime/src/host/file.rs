//! Writing a file whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Whether `path` cannot be replaced: it is a device, a pipe, or a name for an open descriptor.
pub fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name))
        || path.metadata().is_ok_and(|existing| !existing.is_file())
}

/// Replaces the file at `path` with what `write` produces; on any error the old file is unchanged.
///
/// Symbolic links are followed and permissions kept. A device, a pipe or `/dev/stdout` is appended to.
pub fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let fill = |file: &File| {
        let mut buffered = BufWriter::new(file);
        write(&mut buffered)?;
        buffered.flush()
    };
    if is_stream(path) {
        return fill(&File::options().append(true).open(path)?);
    }
    // A link may name a file that does not exist yet.
    let linked = path.read_link().map_or(path.to_owned(), |target| path.with_file_name(target));
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(linked))?;
    let folder = target.parent().unwrap_or(&target);
    let draft = tempfile::Builder::new()
        .prefix(".stagelight")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        // The full error names the draft, which means nothing to the user.
        .map_err(|error| error.kind())?;
    if let Ok(existing) = path.metadata() {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    fill(draft.as_file())?;
    draft.persist(&target)?;
    Ok(())
}
