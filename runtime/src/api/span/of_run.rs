//! The spans that a run opens while the timeline is on.

use super::Span;
use crate::collect::Description;

/// Fields are dropped in order, so the stage's span ends before the run's.
#[derive(Debug)]
pub(crate) struct RunSpans {
    stage: Option<Span>,
    _run: Span,
}

impl RunSpans {
    #[cold]
    pub(crate) fn new(description: &Description, stage: usize) -> Self {
        let mut spans = Self { stage: None, _run: Span::under(&description.name, "run", None) };
        spans.switch_stage(description, stage);
        spans
    }

    #[cold]
    pub(crate) fn switch_stage(&mut self, description: &Description, stage: usize) {
        self.stage = None;
        if stage != description.outside_stage() {
            let name = description.row_name(description.row_of_stage[stage]);
            self.stage = Some(Span::under(name, "stage", None));
        }
    }
}
