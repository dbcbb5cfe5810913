//! One change to a schedule.

use crate::lang::{Directive, Placement};
use crate::{Pipeline, RDom, Stage};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Edit {
    /// Adds directives after a stage's others.
    Add(Stage, Vec<Directive>),
    /// Replaces one directive of a stage by others, or by none.
    Replace(Stage, Directive, Vec<Directive>),
    /// Replaces all of a stage's directives.
    Rewrite(Stage, Vec<Directive>),
    /// Computes a func at one place, and stores it there too.
    Compute(Stage, Placement),
    Store(Stage, Placement),
    /// This one changes the algorithm, so it is only ever advice.
    Regroup(RDom),
}

impl Edit {
    /// The stage that it changes, unless it changes the algorithm.
    pub(crate) fn stage(&self) -> Option<Stage> {
        match *self {
            Self::Add(stage, _) | Self::Replace(stage, ..) | Self::Rewrite(stage, _) => Some(stage),
            Self::Compute(stage, _) | Self::Store(stage, _) => Some(stage),
            Self::Regroup(_) => None,
        }
    }

    pub(crate) fn apply(&self, pipeline: &mut Pipeline) {
        if let Self::Regroup(domain) = *self {
            pipeline.regroup(domain);
        }
        let Some(stage) = self.stage() else { return };
        let def = &mut pipeline.funcs[stage.func.index];
        let directives = &mut def.definitions[stage.index].directives;
        match self {
            Self::Add(_, new) => directives.extend_from_slice(new),
            Self::Replace(_, old, new) => {
                let place = directives.iter().rposition(|directive| directive == old);
                place.inspect(|&place| drop(directives.splice(place..=place, new.clone())));
            }
            Self::Rewrite(_, new) => directives.clone_from(new),
            Self::Compute(_, at) => (def.schedule.compute, def.schedule.store) = (Some(*at), None),
            Self::Store(_, at) => def.schedule.store = Some(*at),
            Self::Regroup(_) => {}
        }
    }

    /// The change in words, with its code in backquotes.
    pub(super) fn describe(&self, pipeline: &Pipeline) -> String {
        let name = |stage: &Stage| pipeline.funcs[stage.func.index].stage_name(stage.index);
        let call = |directive: &Directive| {
            directive
                .map(|var| format!("{var}{}", if var.domain.is_some() { "()" } else { "" }))
                .to_string()
        };
        let calls =
            |directives: &[Directive]| Vec::from_iter(directives.iter().map(call)).join(".");
        let place = |at: &Placement| match at {
            Placement::At(stage, var) => format!(
                "at({}, {var}{})",
                name(stage),
                if var.domain.is_some() { "()" } else { "" }
            ),
            _ => "root()".into(),
        };
        match self {
            Self::Add(stage, new) => format!("`{}` on `{}`", calls(new), name(stage)),
            Self::Replace(stage, old, new) if new.is_empty() => {
                format!("no `{}` on `{}`", call(old), name(stage))
            }
            Self::Replace(stage, old, new) => {
                format!("`{}` in place of `{}` on `{}`", calls(new), call(old), name(stage))
            }
            Self::Rewrite(stage, new) => {
                format!("`{}` as the only directives of `{}`", calls(new), name(stage))
            }
            Self::Compute(stage, at)
                if pipeline.funcs[stage.func.index].schedule.store.is_some() =>
            {
                format!(
                    "`compute_{}` on `{}`, with no `store_at` or `store_root`",
                    place(at),
                    name(stage)
                )
            }
            Self::Compute(stage, at) => format!("`compute_{}` on `{}`", place(at), name(stage)),
            Self::Store(stage, at) => format!("`store_{}` on `{}`", place(at), name(stage)),
            Self::Regroup(_) => {
                "`regroup(r)` on the pipeline, which changes how its floats round".into()
            }
        }
    }
}

/// `pipeline` after `edits`.
pub(crate) fn edited(pipeline: &Pipeline, edits: &[Edit]) -> Pipeline {
    let mut pipeline = pipeline.clone();
    edits.iter().for_each(|edit| edit.apply(&mut pipeline));
    pipeline
}
