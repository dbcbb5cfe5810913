//! Unrolls the loops that the schedule marks as unrolled, if their bounds are constant. The others,
//! which are in rarely taken paths, stay loops.

use crate::error::Result;
use crate::ir::{Graph, Loop, LoopKind, Nest, Stmt, check_size};

pub(crate) fn run(nest: &mut Nest, subject: &str) -> Result<()> {
    unroll(&mut nest.graph, &mut nest.body, subject)
}

fn unroll(graph: &mut Graph, body: &mut Vec<Stmt>, subject: &str) -> Result<()> {
    for mut stmt in std::mem::take(body) {
        match &mut stmt {
            Stmt::For(Loop { kind: LoopKind::Unrolled, range, depth, body: inner, .. })
                if let (Some(min), Some(max)) =
                    (graph.as_int(range.min), graph.as_int(range.max)) =>
            {
                for counter in min..=max {
                    let counter = graph.int(counter);
                    let mut copy = Stmt::with_counter(graph, inner, *depth, counter);
                    unroll(graph, &mut copy, subject)?;
                    body.append(&mut copy);
                    check_size(graph, subject)?;
                }
            }
            _ => {
                stmt.bodies_mut().try_for_each(|body| unroll(graph, body, subject))?;
                body.push(stmt);
            }
        }
    }
    Ok(())
}
