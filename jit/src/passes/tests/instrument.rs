use super::*;
use crate::arguments::{Arguments, KnownStrides};
use crate::bounds::plan;
use crate::ir::Graph;
use crate::passes::instrument;
use crate::program::Program;
use crate::{Pipeline, Var, nest};

/// This pass needs to know which func each statement belongs to, so its nest comes from a pipeline.
#[test]
fn tokens_mark_each_change_of_func_and_counts_leave_their_loops() {
    let mut p = Pipeline::new("rows");
    let [x, y] = Var::named(["x", "y"]);
    let inner = p.func("inner", [x, y], x + y);
    let outer = p.func("outer", [x, y], inner.at((x, y)) * 2);
    p.schedule(outer).bound(x, 0, 10);
    p.schedule(inner).compute_at(outer, y);

    let mut graph = Graph::default();
    let mut arguments = Arguments::new(&p, &[outer]);
    let program = Program::new(&mut graph, &p, &[outer], &arguments, 0).unwrap();
    let (_, root) = plan::plan(&mut graph, &program, &mut arguments).unwrap();
    let mut nest = nest::build(
        graph,
        &program,
        &arguments,
        &KnownStrides::planar(&arguments),
        &root,
        super::addressing(crate::Target::X86Avx2).machine,
    )
    .unwrap();
    instrument::run(
        &mut nest,
        &program,
        addressing(Target::X86Sse41),
        &root,
        stagelight::Pipeline::builder("rows"),
    );
    nest.verify().unwrap();
    insta::assert_snapshot!(
        nest.print(&arguments.names, &|func, _| program.funcs[func].def.name.clone())
    );
}
