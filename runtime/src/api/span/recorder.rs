//! One thread's open spans.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use crate::api::session::{Session, SessionLink};
use crate::collect::{EndedSpan, SPAN_BATCH, SpanBuffer, SpanId, SpanMeasurements};
use crate::os::{Clock, unique_id};
use crate::store::OTHER;

/// A thread keeps recorders for this many profilers, and for any others under which it has open spans.
const KEPT_RECORDERS: usize = 4;
/// A thread whose buffer has grown to this size waits for the store, so that memory stays bounded.
const BACKLOG: usize = 128 * SPAN_BATCH;
/// A thread takes span ids from the process's counter in blocks of this many bits.
const ID_BLOCK_BITS: u32 = 16;

thread_local! {
    /// The most recently made comes first.
    static RECORDERS: RefCell<Vec<Rc<Recorder>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy, Debug)]
struct Open {
    /// `end` is not set yet, and `in_children` grows.
    span: EndedSpan,
    epoch: u64,
}

/// One thread's spans under one profiler.
#[derive(Debug)]
pub(crate) struct Recorder {
    generation: u64,
    clock: Clock,
    /// The last reading of the clock.
    latest: Cell<u64>,
    session: SessionLink,
    buffer: Arc<SpanBuffer>,
    open: RefCell<Vec<Open>>,
    /// The measurements of the open spans that have any.
    measurements: RefCell<BTreeMap<SpanId, SpanMeasurements>>,
    next_id: Cell<SpanId>,
    /// The profiler's numbers for the names that this thread has used.
    labels: RefCell<Vec<Option<u32>>>,
    names: RefCell<HashMap<Box<str>, Categories, fnv::FnvBuildHasher>>,
}

type Categories = Vec<(Box<str>, u32)>;

impl Recorder {
    #[inline]
    pub(super) fn of_thread(session: &Arc<Session>) -> Rc<Self> {
        let generation = session.generation();
        let kept = RECORDERS.try_with(|recorders| {
            recorders.borrow().iter().find(|recorder| recorder.generation == generation).cloned()
        });
        kept.ok().flatten().unwrap_or_else(|| Self::new(session))
    }

    #[cold]
    fn new(session: &Arc<Session>) -> Rc<Self> {
        let recorder = Rc::new(Self {
            generation: session.generation(),
            clock: session.clock.clone(),
            latest: Cell::new(session.clock.earlier_reading()),
            session: SessionLink::to(session),
            buffer: session.new_span_buffer(),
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

    /// Like [`name_of`](Self::name_of), but found quickly by a label's `index`.
    #[inline(always)]
    pub(super) fn name_of_label(&self, index: usize, name: &str, category: &str) -> u32 {
        let known = self.labels.borrow().get(index).copied().flatten();
        known.unwrap_or_else(|| self.learn_label(index, name, category))
    }

    #[cold]
    fn learn_label(&self, index: usize, name: &str, category: &str) -> u32 {
        let number = self.name_of(name, category);
        let mut labels = self.labels.borrow_mut();
        let length = labels.len().max(index + 1);
        labels.resize(length, None);
        labels[index] = Some(number);
        number
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        self.latest.update(|latest| self.clock.read_after(latest));
        self.latest.get()
    }

    /// The store's number for a name.
    pub(super) fn name_of(&self, name: &str, category: &str) -> u32 {
        let mut names = self.names.borrow_mut();
        let known =
            names.get(name).and_then(|known| known.iter().find(|known| *known.0 == *category));
        if let Some(&(_, number)) = known {
            return number;
        }
        let number = self
            .session
            .get()
            .map_or(OTHER, |session| session.store().names.number(name, category));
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
        let span =
            EndedSpan { id, parent, name, on_timeline, in_children: 0, end: 0, start: self.now() };
        self.open.borrow_mut().push(Open { span, epoch });
        id
    }

    pub(super) fn measure(&self, id: SpanId, name: u32, value: f64) {
        self.measurements.borrow_mut().entry(id).or_default().add(name, value);
    }

    pub(super) fn close(&self, id: SpanId) {
        let now = self.now();
        let mut open = self.open.borrow_mut();
        let Some(depth) = open.iter().rposition(|open| open.span.id == id) else { return };
        let Open { span, epoch } = open[depth];
        // Spans usually end innermost first, and `remove` would call `memmove` even then.
        if depth + 1 == open.len() {
            open.truncate(depth);
        } else {
            open.remove(depth);
        }
        let span = EndedSpan { end: now, ..span };
        if let Some(parent) = open[..depth].last_mut() {
            parent.span.in_children += span.end - span.start;
        }
        if self.session.is_inherited() {
            // The span belongs to the parent process, which will count it.
            return;
        }
        let mut measured = self.measurements.borrow_mut();
        let measurements = if measured.is_empty() { None } else { measured.remove(&id) };
        if let Some(waiting) = self.buffer.push(span, measurements, epoch) {
            self.offer_buffer(waiting);
        }
    }

    #[cold]
    fn offer_buffer(&self, waiting: usize) {
        let Some(session) = self.session.get() else { return };
        let store = if waiting < BACKLOG { session.try_store() } else { Some(session.store()) };
        if let Some(mut store) = store {
            store.drain_spans(&self.buffer);
        }
    }
}
