//! What a client says about its funcs, beside what is measured.

use serde::{Deserialize, Serialize};

/// Facts about a func for reports and advice. Leave out whatever is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FuncDetails {
    /// The type of its values, such as `f32`.
    pub element_type: String,
    /// Its dimensions, such as `x, y, c`.
    pub shape: String,
    /// Its schedule, as written.
    pub schedule: String,
    /// Where its values are kept.
    pub storage: String,
    /// The funcs and buffers that it reads.
    pub inputs: Vec<String>,
    /// The funcs whose work is billed to it because they have no code of their own.
    pub inlined: Vec<Inlined>,
    /// The relative cost of its own instructions for a point, and then of all copies of each inlined func.
    /// Reports estimate the inlined funcs' shares from these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub costs: Vec<u64>,
    /// Operations per point, with those of inlined funcs.
    pub operations: u64,
    /// Bytes in its widest vector; 0 if it has none.
    pub vector_bytes: u64,
    /// Bytes in a vector register of its target. If this is 0, it is taken to be 16.
    #[serde(skip_serializing_if = "is_unknown")]
    pub register_bytes: u64,
    /// Each point depends on the one before, so no schedule could vectorise or parallelise it.
    pub is_sequential: bool,
    /// It reads or writes at places that depend on data, so no schedule could avoid gathers.
    pub has_lookups: bool,
    /// Why it does not slide, though it is stored outside the loop that it is computed in.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cannot_slide: String,
    /// If there is a list, advice on its schedule is given only for the rules in it, and in their words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedies: Option<Vec<super::Remedy>>,
}

impl FuncDetails {
    /// How many lanes of 32 bits its instructions work on.
    pub fn lanes_used(&self) -> u64 {
        (self.vector_bytes.min(self.known_register_bytes()) / 4).max(1)
    }

    pub(super) fn known_register_bytes(&self) -> u64 {
        self.register_bytes.max(16)
    }
}

fn is_unknown(bytes: &u64) -> bool {
    *bytes == 0
}

/// A func that was inlined into another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inlined {
    /// Its name.
    pub name: String,
    /// How many times it is evaluated for each point of the other.
    pub copies: u64,
    /// Operations in each evaluation.
    pub operations: u64,
}

/// A line of a pipeline's loop nest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NestLine {
    /// The line, with its indentation.
    pub text: String,
    /// The index of the func that starts here, if one does.
    pub func: Option<usize>,
}
