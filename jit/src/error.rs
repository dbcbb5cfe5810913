//! What can go wrong.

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
    /// An extern stage returned an error.
    Extern,
    /// A fault of the compiler, not of the pipeline.
    Internal,
}

/// A pipeline that cannot be compiled, or a call that cannot be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{}`: {}; {}", stagelight::report::plain_text(&.0.subject), stagelight::report::plain_text(&.0.cause), stagelight::report::plain_text(&.0.mend))]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    subject: String,
    cause: String,
    mend: String,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl ErrorKind {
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

    /// For an error that arose in an expression, before its func was known.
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
