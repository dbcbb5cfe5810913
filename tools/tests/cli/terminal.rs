//! What differs on a terminal.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use crate::Folder;

/// The two ends of a new pseudoterminal: the screen's, and the program's.
fn terminal() -> [File; 2] {
    let (mut screen, mut program) = (0, 0);
    // SAFETY: both pointers are valid for the call, the rest may be null, and nothing else owns the
    // descriptors that it opens.
    unsafe {
        assert_eq!(libc::openpty(&mut screen, &mut program, null_mut(), null_mut(), null_mut()), 0);
        [screen, program].map(|descriptor| File::from_raw_fd(descriptor))
    }
}

#[test]
fn progress_shows_on_a_terminal_only() {
    let folder = Folder::new();
    let run = || {
        let mut command = folder.command(&["run", "blur", "--size", "9x9", "--runs", "3"]);
        command.envs([("TERM", "xterm"), ("STAGELIGHT", "off")]);
        command
    };
    let piped = run().output().unwrap();
    assert!(piped.status.success() && piped.stderr.is_empty(), "{piped:?}");

    let ([mut screen, program], mut shown) = (terminal(), Vec::new());
    let mut child = run().stderr(program).spawn().unwrap();
    // Linux marks the end with an error.
    let _ = screen.read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    let shown = String::from_utf8_lossy(&shown);
    assert!(shown.contains("running") && shown.contains('%'), "{shown:?}");
}
