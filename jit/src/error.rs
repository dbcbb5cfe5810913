//! What can go wrong.

use std::sync::Arc;

use stagelight::internal::plain_text;
use stagelight::queue::BoxError;

/// The kind of mistake behind an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Operands, coordinates or values have the wrong types.
    Type,
    /// A definition is malformed, or uses something undefined.
    Definition,
    /// A func depends on itself through another.
    Cycle,
    /// A loop directive cannot be applied.
    Schedule,
    /// A func cannot be computed or stored where the schedule puts it.
    Placement,
    /// The schedule would let threads or lanes race, or would change a result.
    Race,
    /// A coordinate has no known bounds.
    Unbounded,
    /// A buffer or parameter is missing, of the wrong type or shape, or too small.
    Argument,
    /// Coordinates or sizes would overflow.
    Overflow,
    /// One of the [`limits`](crate::limits) is exceeded.
    Limit,
    /// The system refused memory or a thread.
    Allocation,
    /// A security policy of the system forbids executable memory.
    Policy,
    /// An extern func returned an error, which is the [`source`](std::error::Error::source).
    Extern,
    /// A schedule's file cannot be read or written, or is damaged.
    File,
    /// A fault of the compiler, not of the pipeline.
    Internal,
}

/// A pipeline that cannot be compiled, or a call that cannot be made.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Details>);

/// Shows the message and the kind, because this is the form that `unwrap` and `main` print.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{self} ({:?})", self.0.kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}`: {}; {}", plain_text(.subject), plain_text(.cause), plain_text(.mend))]
struct Details {
    kind: ErrorKind,
    subject: String,
    cause: String,
    mend: String,
    source: Option<Source>,
}

/// The error that an extern func returned. It derefs to that error, so that callers can downcast
/// it.
#[derive(Clone, Debug)]
struct Source(Arc<BoxError>);

impl std::ops::Deref for Source {
    type Target = BoxError;

    fn deref(&self) -> &BoxError {
        &self.0
    }
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }
}

impl Eq for Source {}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl ErrorKind {
    /// Makes an error of this kind. `subject` names what is at fault, `cause` says what is wrong
    /// with it, and `mend` says how to fix it.
    pub(crate) fn of(
        self,
        subject: &str,
        cause: impl Into<String>,
        mend: impl Into<String>,
    ) -> Error {
        Error(Box::new(Details {
            kind: self,
            subject: subject.into(),
            cause: cause.into(),
            mend: mend.into(),
            source: None,
        }))
    }
}

impl Error {
    /// The kind of mistake.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The name of the func, buffer or pipeline at fault.
    pub fn subject(&self) -> &str {
        &self.0.subject
    }

    /// Sets the subject of an error that arose in an expression, before its func was known.
    pub(crate) fn about(mut self, subject: &str) -> Self {
        self.0.subject = subject.into();
        self
    }

    pub(crate) fn internal(subject: &str, cause: impl std::fmt::Display) -> Self {
        ErrorKind::Internal.of(
            subject,
            format!("the compiler failed ({cause})"),
            "please report this as a bug",
        )
    }
}

/// The error for a call that lacks the buffer `name`. `role` is the method of [`Call`](crate::Call)
/// that would supply it.
pub(crate) fn missing(name: &str, role: &str) -> Error {
    ErrorKind::Argument.of(name, "the call has no buffer for it", format!("pass one with `{role}`"))
}

/// The error for a call in which the extern func `name` returned the error `source`.
pub(crate) fn extern_failed(name: &str, source: BoxError) -> Error {
    let cause = format!("its closure failed: {source}");
    let mut error = ErrorKind::Extern.of(name, cause, "mend that and call again");
    error.0.source = Some(Source(Arc::new(source)));
    error
}
