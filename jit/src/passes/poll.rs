//! Makes a run stop soon after it is told to, so that the tuner can give up on a slow schedule.

use crate::ir::{Graph, LoopKind, Nest, Stmt};

/// A loop that is known to have no more trips than this is too short to be worth a test around it.
const FEW_TRIPS: i64 = 16;

pub(crate) fn run(Nest { graph, body, .. }: &mut Nest) {
    add_polls(graph, body);
}

/// Adds a poll to each loop that has a long loop inside it. Returns whether `body` has a long loop.
fn add_polls(graph: &mut Graph, body: &mut [Stmt]) -> bool {
    let mut is_long = false;
    for stmt in body {
        let has_long_loop = stmt.bodies_mut().fold(false, |any, body| add_polls(graph, body) | any);
        is_long |= has_long_loop || matches!(stmt, Stmt::Extern { .. });
        if let Stmt::For(each) = stmt {
            each.body.splice(0..0, has_long_loop.then_some(Stmt::Poll));
            let trips = each.trips(graph);
            is_long |= !matches!(each.kind, LoopKind::Remainder { .. })
                && graph.as_int(trips).is_none_or(|trips| trips > FEW_TRIPS);
        }
    }
    is_long
}
