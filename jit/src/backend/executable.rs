//! Executable memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use memmap2::{Mmap, MmapMut, MmapOptions};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::thread::{MembarrierCommand, membarrier};

use crate::error::Result;
use crate::{Error, ErrorKind};

/// A copy of some machine code that can be run and not written. Dropping it frees the memory.
pub(super) struct Executable {
    /// This is `None` only while it is being dropped.
    mapping: Option<Mmap>,
    keeps_addresses: bool,
}

impl Executable {
    /// Maps `code`, which must not depend on its own address. Errors name `subject`.
    pub(super) fn new(subject: &str, code: &[u8]) -> Result<Self> {
        let mapping = match map_anonymous(code) {
            Err(refusal) if refusal.kind() == io::ErrorKind::PermissionDenied => {
                map_through_file(code).map_err(|error| forbidden(subject, &error))?
            }
            mapped => mapped.map_err(|error| {
                let cause = format!("its code cannot be mapped ({error})");
                ErrorKind::Allocation.of(subject, cause, "free some memory")
            })?,
        };
        if cfg!(target_arch = "aarch64") {
            // Linux cleans the instruction cache when a page first becomes executable. This also makes
            // other cores drop what they have prefetched from earlier code at the same address.
            let _ = membarrier(MembarrierCommand::RegisterPrivateExpeditedSyncCore)
                .and_then(|()| membarrier(MembarrierCommand::PrivateExpeditedSyncCore));
        }
        Ok(Self { mapping: Some(mapping), keeps_addresses: false })
    }

    pub(super) fn start(&self) -> *const u8 {
        self.mapping.as_deref().unwrap_or_default().as_ptr()
    }

    /// Keeps later code from ever getting these addresses. The memory is still freed on drop.
    pub(super) fn never_reuse_addresses(&mut self) {
        self.keeps_addresses = true;
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let Some(mapping) = self.mapping.take().filter(|_| self.keeps_addresses) else { return };
        let start = mapping.as_ptr().cast_mut().cast();
        let length = mapping.len();
        std::mem::forget(mapping);
        // Inaccessible pages take no memory, and the kernel merges neighbouring ones into one mapping.
        let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: this replaces only the mapping that was just forgotten, which nothing uses any more.
        unsafe { libc::mmap(start, length, libc::PROT_NONE, flags, -1, 0) };
    }
}

fn map_anonymous(code: &[u8]) -> io::Result<Mmap> {
    let mut mapping = MmapMut::map_anon(code.len())?;
    mapping.copy_from_slice(code);
    mapping.make_exec()
}

/// Maps the code from a file in memory. Policies such as `PR_SET_MDWE` forbid making writable memory
/// executable, but allow a mapping that is executable from the start.
fn map_through_file(code: &[u8]) -> io::Result<Mmap> {
    // If the host has closed a standard stream, the file gets its number, and the host's output would
    // land in the code. A clone's number is at least 3.
    let file = File::from(memfd_create("stagelight-jit", MemfdFlags::CLOEXEC)?).try_clone()?;
    file.write_all_at(code, 0)?;
    // SAFETY: the file has no path and is closed on return, so nothing changes it while it is mapped.
    unsafe { MmapOptions::new().len(code.len()).map_exec(&file) }
}

fn forbidden(subject: &str, error: &io::Error) -> Error {
    ErrorKind::Policy.of(
        subject,
        format!(
            "a policy such as PR_SET_MDWE, systemd's MemoryDenyWriteExecute or SELinux forbids making \
             memory executable, and mapping its code from a memfd failed too ({error})"
        ),
        "allow one of the two, or use `Pipeline::interpreter`",
    )
}
