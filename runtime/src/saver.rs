//! The thread that keeps the profile file fresh, so that it survives a kill.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, Sender};

use crate::host::{is_stream, os};
use crate::output::path_of_process;
use crate::records::{MAIN_WINDOW, State};
use crate::sync::Lock;

const SAVE_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub(crate) struct Saver(Lock<Saving>);

#[derive(Debug, Default)]
struct Saving {
    path: Option<PathBuf>,
    /// Dropping the sender stops the thread.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Saving {
    fn stop(&mut self) {
        if let Some((sender, thread)) = self.thread.take() {
            drop(sender);
            let _ = thread.join();
        }
    }
}

impl Saver {
    /// Returns whether the path changed, in which case the thread has stopped.
    pub(crate) fn set_path(&self, path: Option<&Path>) -> bool {
        let mut saving = self.0.lock();
        let changed = saving.path.as_deref() != path;
        if changed {
            saving.stop();
            saving.path = path.map(Path::to_owned);
        }
        changed
    }

    pub(crate) fn start(&self, state: &Arc<State>) {
        let mut saving = self.0.lock();
        let (Some(pattern), None) = (&saving.path, &saving.thread) else { return };
        let (path, state) = (path_of_process(pattern, state), Arc::downgrade(state));
        // A pipe or a device cannot be replaced, so it gets the final profile alone.
        if is_stream(&path) {
            return;
        }
        let (sender, stopped) = crossbeam_channel::bounded(0);
        let thread = os::spawn("stagelight-save", move || {
            let mut saved = 0;
            while stopped.recv_timeout(SAVE_EVERY) == Err(RecvTimeoutError::Timeout)
                && let Some(state) = state.upgrade()
            {
                let mut books = state.books();
                let revision = books.collect();
                if std::mem::replace(&mut saved, revision) != revision {
                    // The timeline is left for the final save: it is large, and this repeats.
                    let figures = books.read(MAIN_WINDOW, false);
                    drop(books);
                    // If the trouble lasts, the final save reports it, once.
                    let _ = state.profile(figures).save(&path);
                }
            }
        });
        saving.thread = thread.ok().map(|thread| (sender, thread));
    }

    pub(crate) fn stop(&self) {
        self.0.lock().stop();
    }
}
