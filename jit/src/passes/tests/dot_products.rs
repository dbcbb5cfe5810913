use super::*;
use crate::passes::dot_products;

/// Four statements that each add a product of `types` to one total.
fn unrolled_sum(types: [Type; 2]) -> (Fixture, Vec<Stmt>) {
    let mut f = Fixture::default();
    let a = f.buffer("a", types[0]);
    let b = f.buffer("b", types[1]);
    let lane = f.lane(8);
    let total = f.nest.graph.node(Op::Local { id: 1, lanes: 8 }, Type::I32, &[]);
    let mut body = vec![Stmt::store(Place::Local(total), f.nest.graph.number(Type::I32, 0))];
    for step in 0..4 {
        let [left, right] =
            [(a, f.sum(step, &[])), (b, f.sum(step, &[(lane, 4)]))].map(|(buffer, offset)| {
                let factor = f.load(buffer, offset);
                f.nest.graph.cast(factor, Type::I32)
            });
        let product = f.nest.graph.binary(Arith::Mul, left, right);
        body.push(Stmt::store(Place::Local(total), f.add(total, product)));
    }
    (f, body)
}

#[test]
fn bytes_go_in_fours_with_vnni_and_in_pairs_without() {
    let both = [true, false].map(|has_vnni| {
        let (mut f, body) = unrolled_sum([Type::U8, Type::I8]);
        f.through(body, |nest| {
            dot_products::run(nest, Machine { has_vnni, ..Machine::plain(Target::X86Avx2) })
        })
    });
    insta::assert_snapshot!(both.join("\n----\n"));
}

#[test]
fn factors_beyond_16_signed_bits_are_not_paired() {
    let (mut f, body) = unrolled_sum([Type::U16, Type::I8]);
    let text = f.through(body, |nest| dot_products::run(nest, Machine::plain(Target::X86Avx2)));
    assert!(!text.contains("dot("), "{text}");
}
