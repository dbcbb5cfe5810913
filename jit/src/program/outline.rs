//! Writes out the loop nest that a schedule makes.

use super::{LoopRef, Program, StageRef};
use crate::ir::LoopKind;
use crate::schedule::FIRST_DOMAIN_VAR;

impl Program<'_> {
    /// The loop nest as indented lines. A line that starts a stage is paired with that stage.
    pub(crate) fn outline(&self) -> Vec<(String, Option<StageRef>)> {
        let mut lines = Vec::new();
        write_level(self, &[], 0, &mut lines);
        lines
    }
}

/// Appends the lines for the funcs that are stored or computed at `path`.
fn write_level(
    program: &Program<'_>,
    path: &[LoopRef],
    indent: usize,
    lines: &mut Vec<(String, Option<StageRef>)>,
) {
    let line = |indent: usize, text: String| {
        format!("{:width$}{}", "", stagelight::internal::plain_text(&text), width = 2 * indent)
    };
    let placed = program.placed_at(path).map(|func| &program.funcs[func]);
    for stored in placed.filter(|func| func.compute != path) {
        lines.push((line(indent, format!("store {}", stored.def.name)), None));
    }
    for func in program.computed_at(path) {
        let def = program.funcs[func].def;
        for (stage, own) in program.funcs[func].stages.iter().enumerate() {
            lines.push((
                line(indent, format!("produce {}:", def.stage_name(stage))),
                Some((func, stage)),
            ));
            for index in 0..own.loops.order.len() {
                let axis = own.loops.at(index);
                let text = match axis.kind {
                    LoopKind::Parallel => format!("parallel for {}:", axis.label),
                    LoopKind::Unrolled => format!("unrolled for {}:", axis.label),
                    LoopKind::Vector { lanes, .. } => {
                        format!("for {}, {lanes} lanes at a time:", axis.label)
                    }
                    _ => format!("for {}:", axis.label),
                };
                lines.push((line(indent + 1 + index, text), None));
                write_level(
                    program,
                    &program.path_into(func, stage, index + 1),
                    indent + 2 + index,
                    lines,
                );
            }
            let mut inner = indent + 1 + own.loops.order.len();
            if let Some(row) = &own.row {
                let var = crate::RDom::var_name((row.var - FIRST_DOMAIN_VAR) as usize);
                lines.push((line(inner, format!("for {var}, in {} totals:", row.lanes)), None));
                inner += 1;
            }
            let value = if def.external.is_some() { "extern call" } else { "..." };
            lines.push((line(inner, format!("{}(...) = {value}", def.name)), None));
        }
    }
}
