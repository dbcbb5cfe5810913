//! The types and the operations that random algorithms are made of.

use stagelight_jit::{Element, Expr, Input, Pipeline, Type, select};

/// Every type.
pub const TYPES: [Type; 11] = [
    Type::Bool,
    Type::U8,
    Type::U16,
    Type::U32,
    Type::U64,
    Type::I8,
    Type::I16,
    Type::I32,
    Type::I64,
    Type::F32,
    Type::F64,
];
/// An operation on up to three operands of one type.
pub type Operation = fn(&Expr, &Expr, &Expr) -> Expr;

/// Every operation on `ty` that gives a `ty`.
pub fn operations(ty: Type) -> Vec<Operation> {
    let any: [Operation; 2] =
        [|a, b, c| select(a.eq(b), c, a), |a, b, c| select(a.ne(b) & b.ne(c), a, c)];
    let numbers: [Operation; 15] = [
        |a, b, _| a + b,
        |a, b, _| a - b,
        |a, b, _| a * b,
        |a, b, _| a / b,
        |a, b, _| a % b,
        |a, b, c| a * b + c,
        |a, _, _| -a,
        |a, _, _| a.abs(),
        |a, b, _| a.min(b),
        |a, b, _| a.max(b),
        |a, b, c| a.clamp(b, c),
        |a, b, _| a.absd(b).cast_to(a.ty()),
        |a, b, c| select(a.lt(b), c, b),
        |a, b, c| select(a.ge(b) | b.gt(c), a, c),
        |a, b, c| a.lerp(b, c.cast_to(if a.ty().is_float() { a.ty() } else { Type::F32 })),
    ];
    let bits: [Operation; 4] = [|a, b, _| a & b, |a, b, _| a | b, |a, b, _| a ^ b, |a, _, _| !a];
    let integers: [Operation; 8] = [
        |a, b, _| a << b,
        |a, b, _| a >> b,
        |a, b, _| a.saturating_add(b),
        |a, b, _| a.saturating_sub(b),
        |a, b, _| a.average(b),
        |a, _, _| a.saturating_cast::<u8>().cast_to(a.ty()),
        |a, _, _| a.saturating_cast::<i16>().cast_to(a.ty()),
        |a, _, _| a.saturating_cast::<u16>().cast_to(a.ty()),
    ];
    let narrow: [Operation; 8] = [
        |a, b, _| (a.widening_mul(b) >> a.ty().bits() as i32).cast_to(a.ty()),
        |a, b, _| (a.widening_mul(b) >> (a.ty().bits() as i32 + 3)).cast_to(a.ty()),
        |a, b, c| {
            (product::<i16, i16>(a, b) + c.cast::<i32>() + product::<i8, i16>(c, a)).cast_to(a.ty())
        },
        |a, b, c| {
            let pairs = [(a, b), (b, c), (c, a), (a, a), (c, b)];
            (pairs.into_iter().map(|(a, b)| product::<u8, i8>(a, b)).sum::<Expr>() >> 4)
                .cast_to(a.ty())
        },
        |a, b, _| {
            (product::<i8, i8>(a, b) + product::<u8, u8>(b, a))
                .saturating_cast::<u8>()
                .cast_to(a.ty())
        },
        |a, b, _| (a.widening_mul(b) >> 3).cast_to(a.ty()),
        |a, b, _| (a.widening_add(b) / 3).cast_to(a.ty()),
        |a, b, _| a.widening_sub(b).abs().cast_to(a.ty()),
    ];
    let floats: [Operation; 14] = [
        |a, b, c| a * b - c * a,
        |a, b, c| -(a * b) - c + (a * c - b),
        |a, _, _| a.sqrt(),
        |a, _, _| a.floor(),
        |a, _, _| a.ceil(),
        |a, _, _| a.round(),
        |a, _, _| a.trunc(),
        |a, b, c| a.mul_add(b, c),
        |a, _, _| a.exp(),
        |a, _, _| a.log(),
        |a, b, _| a.pow(b),
        |a, _, _| a.sin(),
        |a, _, _| a.cos(),
        |a, _, _| a.tanh(),
    ];
    let groups: [(bool, &[Operation]); 6] = [
        (true, &any),
        (ty != Type::Bool, &numbers),
        (!ty.is_float(), &bits),
        (ty.is_int(), &integers),
        (ty.is_int() && ty.bits() < 64, &narrow),
        (ty.is_float(), &floats),
    ];
    groups.into_iter().filter(|group| group.0).flat_map(|group| group.1).copied().collect()
}

/// Declares an input of a type chosen at run time.
pub fn declare(p: &mut Pipeline, name: &str, ty: Type, dimensions: usize) -> Input {
    let declare = [
        Pipeline::input::<bool>,
        Pipeline::input::<u8>,
        Pipeline::input::<u16>,
        Pipeline::input::<u32>,
        Pipeline::input::<u64>,
        Pipeline::input::<i8>,
        Pipeline::input::<i16>,
        Pipeline::input::<i32>,
        Pipeline::input::<i64>,
        Pipeline::input::<f32>,
        Pipeline::input::<f64>,
    ];
    declare[TYPES.iter().position(|&other| other == ty).unwrap()](p, name, dimensions)
}

/// The product of narrow integers in 32 bits, of which dot products are made.
fn product<A: Element, B: Element>(a: &Expr, b: &Expr) -> Expr {
    a.cast::<A>().cast::<i32>() * b.cast::<B>().cast::<i32>()
}
