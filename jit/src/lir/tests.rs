//! The builder, the printer and the verifier, on functions written by hand.

use super::*;
use crate::scalar::Arith;
use crate::target::Machine;
use crate::{Target, Type};

/// A loop that replaces each vector of `ty` at the first parameter by what `body` makes of it. The
/// second parameter is at hand as a scalar of the same type.
fn each_vector(
    target: Target,
    ty: Ty,
    body: impl FnOnce(&mut Builder, Value, Value) -> Value,
) -> Function {
    let (mut builder, [data, other, last]) = Builder::new("test".into(), Machine::plain(target));
    let head = builder.new_block();
    let first = builder.word(0);
    builder.end(Exit::Jump(head, vec![first]));
    builder.open(ScopeKind::Loop(builder.function.order[0]));
    builder.switch_to(head);
    let counter = builder.parameter(Ty::WORD);
    let place = Pointer { index: Some((counter, 1)), ..Pointer::new(data, 0) };
    let vector = builder.load(ty, place, None);
    let other = builder.narrow(other, Narrowing::Wrap, ty.bits());
    let result = body(&mut builder, vector, other);
    builder.store(result, place);
    let step = builder.word(ty.bytes().into());
    let next = builder.add(counter, step);
    let goes_on = builder.at_most(next, last);
    let [again, done] = builder.branch(goes_on);
    builder.switch_to(again);
    builder.end(Exit::Jump(head, vec![next]));
    builder.close();
    builder.switch_to(done);
    builder.finish()
}

fn text(target: Target, function: &Function) -> String {
    function.verify(Machine::plain(target)).unwrap();
    function.to_string()
}

#[test]
fn equal_instructions_are_shared_and_invariant_ones_leave_the_loop() {
    let function = each_vector(Target::X86Avx2, Ty::int(32, 8), |builder, vector, other| {
        let [a, b] = [(); 2].map(|()| {
            let offsets = builder.splat(other, 8);
            builder.add(vector, offsets)
        });
        builder.mul(a, b)
    });
    insta::assert_snapshot!(text(Target::X86Avx2, &function));
}

#[test]
fn division_by_a_parameter_divides_once_before_the_loop() {
    let function = each_vector(Target::X86Avx2, Ty::int(16, 16), |builder, vector, other| {
        let [a, b] = [(vector, 0), (other, 1)]
            .map(|(value, least)| Operand { value, range: (least, 65_535) });
        builder.divide(Arith::Div, a, b)
    });
    insta::assert_snapshot!(text(Target::X86Avx2, &function));
}

#[test]
fn what_a_target_lacks_is_expanded_only_there() {
    let minima = [Target::X86Avx512, Target::X86Avx2].map(|target| {
        let function = each_vector(target, Ty::int(64, 4), |builder, vector, other| {
            let limits = builder.splat(other, 4);
            builder.arith(Arith::Min, true, &[vector, limits])
        });
        let text = text(target, &function);
        ["= min", "= select"].map(|op| text.matches(op).count())
    });
    assert_eq!(minima, [[1, 0], [0, 1]]);
}

#[test]
fn the_verifier_names_each_kind_of_fault() {
    let fault =
        |target: Target, function: Function| function.verify(Machine::plain(target)).unwrap_err();
    let too_wide = each_vector(Target::X86Avx512, Ty::int(32, 16), |_, vector, _| vector);
    assert_eq!(
        fault(Target::X86Avx2, too_wide),
        r#"`v5: i32x16 = load [v0 + v4 + 0]` cannot take ["i64", "i64"]"#
    );

    let mixed = each_vector(Target::X86Avx2, Ty::int(32, 8), |builder, vector, other| {
        builder.add(vector, other)
    });
    assert_eq!(
        fault(Target::X86Avx2, mixed),
        r#"`v7: i32x8 = add v5, v6` cannot take ["i32x8", "i32"]"#
    );

    let (mut builder, [word]) = Builder::new("test".into(), Machine::plain(Target::X86Avx2));
    let condition = builder.equal(word, word);
    let [then, otherwise] = builder.branch(condition);
    builder.switch_to(then);
    let only_here = builder.load(Ty::scalar(Type::F32), Pointer::new(word, 0), None);
    builder.switch_to(otherwise);
    builder.store(only_here, Pointer::new(word, 0));
    let mut function = builder.finish();
    assert_eq!(fault(Target::X86Avx2, function.clone()), "v2 is not defined where block2 uses it");

    function[then].exit = Exit::Jump(otherwise, Vec::new());
    assert_eq!(
        fault(Target::X86Avx2, function),
        "block2 is the target of a branch, but is not the branch's own"
    );
}
