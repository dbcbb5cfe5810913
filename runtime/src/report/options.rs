//! What a text report shows.

use std::str::FromStr;

/// The order of a pipeline's funcs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    /// Nested as scheduled.
    #[default]
    Tree,
    /// The slowest first.
    Time,
    /// By name.
    Name,
}

/// A word that names no [`Sort`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the order must be tree, time or name")]
pub struct UnknownSort;

impl FromStr for Sort {
    type Err = UnknownSort;

    fn from_str(word: &str) -> Result<Self, UnknownSort> {
        match word.trim().to_lowercase().as_str() {
            "tree" => Ok(Self::Tree),
            "time" => Ok(Self::Time),
            "name" => Ok(Self::Name),
            _ => Err(UnknownSort),
        }
    }
}

/// What a text report shows. The default is the report at exit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    /// The order of funcs.
    pub sort: Sort,
    /// How many pipelines get a table of funcs; the others get a line, or are summed up.
    pub pipelines: usize,
    /// How many funcs of a pipeline, and names of spans, are shown; the costliest are chosen.
    pub rows: usize,
    /// Show each func's type, shape, schedule, storage, inputs and counters, and the loop nest.
    pub details: bool,
    /// Show the statistics of spans by name.
    pub span_statistics: bool,
    /// List the timeline's spans in order.
    pub span_sequence: bool,
    /// Give those two parts again for each run, that is, each span without a parent.
    pub per_run: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            sort: Sort::Tree,
            pipelines: 5,
            rows: 50,
            details: false,
            span_statistics: true,
            span_sequence: false,
            per_run: false,
        }
    }
}
