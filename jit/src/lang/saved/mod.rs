//! A whole schedule as a value, which names funcs and vars rather than holding their handles.
//!
//! | file | job |
//! |---|---|
//! | `take`, `apply` | From a pipeline to the value, and back. |
//! | `formula` | The expressions in `bound` and `specialize`. |
//! | `file`, `rust` | The value as JSON, and as code. |

mod apply;
mod file;
mod formula;
mod rust;
mod take;

use formula::Formula;
use serde::{Deserialize, Serialize};

use super::{Callee, Directive, FuncDef, Kind, Pipeline};
use crate::Type;

/// The schedule of every func of a pipeline.
///
/// [`Pipeline::current_schedule`] takes one, and [`Pipeline::set_schedule`] gives it to any pipeline with the
/// same algorithm. It can be [saved](Self::save), and it displays as Rust code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipelineSchedule {
    pipeline: String,
    /// The names of the inputs and of the parameters.
    inputs: Vec<String>,
    params: Vec<String>,
    /// The algorithm's funcs in the order of their definitions, and then the wrappers. Other entries refer to
    /// a func by its place here.
    funcs: Vec<FuncEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    specializations: Vec<SpecializationEntry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct FuncEntry {
    is: Identity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    compute: Option<Level>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    store: Option<Level>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    compute_with: Option<(usize, Name)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    storage_order: Vec<Name>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bounds: Vec<(Name, Formula, Formula)>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    expected_ranges: Vec<(Name, i32, i32)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    skip_profiling: bool,
    /// The loop directives of each definition.
    stages: Vec<Vec<Directive<Name>>>,
}

/// What a func is. A schedule fits a pipeline if these are equal for all of the algorithm's funcs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Identity {
    Func { name: String, vars: Vec<String>, types: Vec<Type>, reads: Vec<SourceRef> },
    Wrapper { source: SourceRef, consumers: Vec<usize> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SourceRef {
    Input(usize),
    Func(usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Level {
    Root,
    At { func: usize, stage: usize, var: Name },
}

/// A var. Domains are counted in the order of their definitions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
enum Name {
    Plain(String),
    Reduced { domain: usize, dimension: usize },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SpecializationEntry {
    func: usize,
    stage: usize,
    condition: Formula,
    directives: Vec<Directive<Name>>,
}

impl Pipeline {
    /// The funcs and inputs that `def` names in its definitions, other than itself.
    pub(crate) fn sources_of(&self, def: &FuncDef) -> Vec<Callee> {
        let mut sources = Vec::new();
        for definition in &def.definitions {
            self.visit_definition(definition, &mut |expr, _| match expr.kind() {
                Kind::Read(Callee::Func(own), _) if own == def.func.handle => {}
                Kind::Read(callee, _) if !sources.contains(&callee) => sources.push(callee),
                _ => {}
            });
        }
        sources
    }

    /// For each func, whether it is part of the algorithm. A wrapper is only if a definition names it.
    pub(crate) fn algorithm_funcs(&self) -> Vec<bool> {
        let mut is_own = Vec::from_iter(
            self.funcs.iter().map(|def| def.wraps.is_none() || def.definitions.len() > 1),
        );
        for (index, def) in self.funcs.iter().enumerate().rev() {
            for source in if is_own[index] { self.sources_of(def) } else { Vec::new() } {
                if let Callee::Func(read) = source
                    && self.own_func(read).is_some()
                {
                    is_own[read.index] = true;
                }
            }
        }
        is_own
    }
}
