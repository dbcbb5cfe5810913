use super::*;

fn fault(body: impl FnOnce(&mut Fixture, BufferId) -> Stmt) -> String {
    let mut f = Fixture::default();
    let data = f.buffer("data", Type::I32);
    f.nest.body = vec![body(&mut f, data)];
    f.nest.verify().unwrap_err()
}

#[test]
fn the_verifier_names_each_kind_of_fault() {
    let stray_counter = fault(|f, data| {
        let x = f.counter(0);
        store(data, x, f.load(data, x))
    });
    assert_eq!(stray_counter, "the counter at depth 0 is used outside its loop");

    let wrong_type = fault(|f, data| store(data, f.sum(0, &[]), f.nest.graph.number(Type::F32, 1)));
    assert_eq!(wrong_type, "0 lanes of f32 are stored in 0 of i32");

    let unallocated = fault(|f, data| {
        f.nest.buffers[data.index()].storage = Storage::Heap;
        store(data, f.sum(0, &[]), f.nest.graph.number(Type::I32, 1))
    });
    assert_eq!(unallocated, "`data` is used while it is not allocated");

    let unset = fault(|f, data| {
        let local = f.nest.graph.node(Op::Local { id: 7, lanes: 0 }, Type::I32, &[]);
        store(data, f.sum(0, &[]), local)
    });
    assert_eq!(unset, "local7 is read before it is set");

    let mixed_lanes = fault(|f, data| {
        let [four, eight] = [4, 8].map(|lanes| f.lane(lanes));
        let [a, b] = [four, eight].map(|offset| f.load(data, offset));
        store(data, eight, f.add(a, b))
    });
    assert_eq!(mixed_lanes, "Arith(Add) cannot give i32 from its operands");
}
