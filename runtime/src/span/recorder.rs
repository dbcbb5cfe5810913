//! One thread's open spans.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::{Arc, Weak};

use super::book::OTHER;
use super::log::{BATCH, Ended, Log};
use super::{Label, SpanId};
use crate::clock::Clock;
use crate::records::State;
use crate::sync::unique_id;

/// Profilers that a thread keeps a recorder for, beside those with open spans.
const KEPT_RECORDERS: usize = 4;
/// Spans after which a log waits for the books.
const BACKLOG: usize = 128 * BATCH;
/// Span ids are taken from the process's counter in blocks of this many bits.
const ID_BLOCK_BITS: u32 = 16;

thread_local! {
    /// The most recently made comes first.
    static RECORDERS: RefCell<Vec<Rc<Recorder>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug)]
struct Open {
    /// `end` is not set yet, and `in_children` grows.
    span: Ended,
    epoch: u64,
}

#[derive(Debug)]
pub(crate) struct Recorder {
    session: u64,
    clock: Clock,
    state: Weak<State>,
    log: Arc<Log>,
    open: RefCell<Vec<Open>>,
    /// Of the open spans that have any.
    measurements: RefCell<BTreeMap<SpanId, Vec<(u32, f64)>>>,
    next_id: Cell<SpanId>,
    /// The profiler's numbers for the names that this thread has used.
    labels: RefCell<Vec<Option<u32>>>,
    names: RefCell<HashMap<Box<str>, Categories, fnv::FnvBuildHasher>>,
}

type Categories = Vec<(Box<str>, u32)>;

impl Recorder {
    #[inline]
    pub(super) fn of_thread(state: &Arc<State>) -> Rc<Self> {
        let session = state.session();
        let kept = RECORDERS.try_with(|recorders| {
            recorders.borrow().iter().find(|recorder| recorder.session == session).cloned()
        });
        kept.ok().flatten().unwrap_or_else(|| Self::new(state))
    }

    #[cold]
    fn new(state: &Arc<State>) -> Rc<Self> {
        let recorder = Rc::new(Self {
            session: state.session(),
            clock: state.clock.clone(),
            state: Arc::downgrade(state),
            log: state.new_log(),
            open: RefCell::default(),
            measurements: RefCell::default(),
            next_id: Cell::new(0),
            labels: RefCell::default(),
            names: RefCell::default(),
        });
        let _ = RECORDERS.try_with(|recorders| {
            let mut recorders = recorders.borrow_mut();
            recorders.insert(0, recorder.clone());
            let older = KEPT_RECORDERS.min(recorders.len())..;
            recorders.extract_if(older, |recorder| Rc::strong_count(recorder) == 1).for_each(drop);
        });
        recorder
    }

    #[inline(always)]
    pub(super) fn name_of_label(&self, label: &Label) -> u32 {
        let index = label.index();
        let known = self.labels.borrow().get(index).copied().flatten();
        known.unwrap_or_else(|| self.learn_label(label))
    }

    #[cold]
    fn learn_label(&self, label: &Label) -> u32 {
        let (name, mut labels) =
            (self.name_of(label.name, label.category), self.labels.borrow_mut());
        let (index, known) = (label.index(), labels.len());
        labels.resize(known.max(index + 1), None);
        labels[index] = Some(name);
        name
    }

    pub(super) fn name_of(&self, name: &str, category: &str) -> u32 {
        let mut names = self.names.borrow_mut();
        let known =
            names.get(name).and_then(|known| known.iter().find(|known| *known.0 == *category));
        if let Some(&(_, number)) = known {
            return number;
        }
        let number =
            self.state.upgrade().map_or(OTHER, |state| state.books().names.number(name, category));
        if number != OTHER {
            names.entry(name.into()).or_default().push((category.into(), number));
        }
        number
    }

    pub(super) fn innermost(&self) -> SpanId {
        self.open.borrow().last().map_or(0, |open| open.span.id)
    }

    #[inline(always)]
    pub(super) fn open(
        &self,
        name: u32,
        parent: Option<SpanId>,
        on_timeline: bool,
        epoch: u64,
    ) -> SpanId {
        let mut id = self.next_id.get();
        if id.trailing_zeros() >= ID_BLOCK_BITS {
            id = unique_id() << ID_BLOCK_BITS;
        }
        self.next_id.set(id + 1);
        let parent = parent.unwrap_or_else(|| self.innermost());
        let span = Ended {
            id,
            parent,
            name,
            on_timeline,
            in_children: 0,
            end: 0,
            start: self.clock.read(),
        };
        self.open.borrow_mut().push(Open { span, epoch });
        id
    }

    pub(super) fn measure(&self, id: SpanId, name: u32, value: f64) {
        self.measurements.borrow_mut().entry(id).or_default().push((name, value));
    }

    pub(super) fn close(&self, id: SpanId) {
        let now = self.clock.read();
        let mut open = self.open.borrow_mut();
        let Some(depth) = open.iter().rposition(|open| open.span.id == id) else { return };
        let Open { span, epoch } = open[depth];
        // Spans usually end innermost first, and `remove` would call `memmove` even then.
        if depth + 1 == open.len() {
            open.truncate(depth);
        } else {
            open.remove(depth);
        }
        let span = Ended { end: now.max(span.start), ..span };
        if let Some(parent) = open[..depth].last_mut() {
            parent.span.in_children += span.end - span.start;
        }
        let mut measured = self.measurements.borrow_mut();
        let waiting = match measured.is_empty() {
            true => self.log.push(span, &[], epoch),
            false => self.log.push(span, &measured.remove(&id).unwrap_or_default(), epoch),
        };
        if waiting.is_multiple_of(BATCH) {
            self.offer(waiting);
        }
    }

    #[cold]
    fn offer(&self, waiting: usize) {
        let Some(state) = self.state.upgrade() else { return };
        let books = if waiting < BACKLOG { state.try_books() } else { Some(state.books()) };
        if let Some(mut books) = books {
            books.drain_log(&self.log);
        }
    }
}
