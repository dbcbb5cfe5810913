//! Elementary functions, written in the language itself.
//!
//! Because they are ordinary expressions, they vectorise, and give the same bits under every
//! schedule and in the interpreter. Each reduces its argument to a short interval and sums a Taylor
//! series there. All but `tanh` have a short form for usual arguments, and fall back on a general one.

use std::f64::consts::{FRAC_2_PI, LOG2_E, SQRT_2};

use super::expr::FLOATS;
use super::methods::{fall_back, reinterpret};
use super::{Expr, Kind, select};
use crate::Type;
use crate::scalar::{Arith, Scalar};

/// The largest angle that the parts of π/2 reduce accurately.
const USUAL_ANGLE: f64 = 8000.0;

/// The constants that differ between `f32` and `f64`.
struct Format {
    float: Type,
    /// The signed integer type of the same width, for working on a float's bits.
    int: Type,
    fraction_bits: i32,
    bias: i32,
    /// ln 2 as a sum of parts, for Cody-Waite range reduction. The leading part has few enough bits
    /// that multiplying it by a small whole number is exact.
    ln_2: [f64; 2],
    /// π/2, split into parts in the same way.
    half_pi: [f64; 4],
    /// How many terms of the series are summed for exp, for log, and for sin or cos.
    terms: [i32; 3],
}

const SINGLE: Format = Format {
    float: Type::F32,
    int: Type::I32,
    fraction_bits: 23,
    bias: 127,
    ln_2: [0.693_359_375, -2.121_944_400_546_905_7e-4],
    half_pi: [
        1.570_312_5,
        4.837_512_969_970_703e-4,
        7.549_533_620_476_723e-8,
        2.563_344_151_594_519e-12,
    ],
    terms: [7, 4, 5],
};

const DOUBLE: Format = Format {
    float: Type::F64,
    int: Type::I64,
    fraction_bits: 52,
    bias: 1023,
    ln_2: [6.931_471_803_691_238e-1, 1.908_214_929_270_587_7e-10],
    half_pi: [
        1.570_796_326_734_125_6,
        6.077_100_506_303_966e-11,
        2.022_266_248_711_166_5e-21,
        8.478_427_660_368_9e-32,
    ],
    terms: [13, 10, 9],
};

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// `c(0) + c(1) x + ...` by Horner's rule.
fn polynomial(x: &Expr, terms: i32, coefficient: impl Fn(i32) -> f64) -> Expr {
    (0..terms - 1)
        .rev()
        .fold(coefficient(terms - 1).into(), |sum: Expr, n| sum * x + coefficient(n))
}

impl Format {
    /// A constant so large that adding it to a small number rounds that number to an integer, and
    /// leaves the integer in the sum's low bits.
    fn shifter(&self) -> Expr {
        Expr::of(Scalar::from_float(self.float, 1.5 * 2_f64.powi(self.fraction_bits)))
    }

    /// Rounds `x` to the nearest whole number, and returns that in two forms. The first is a float.
    /// The second is an integer with the number plus `offset` in its low bits, and the shifter's
    /// bits above them. `offset` must be even, so that ties round the same way.
    fn nearest(&self, x: Expr, offset: i32) -> (Expr, Expr) {
        let shifter = self.shifter() + offset;
        let shifted = x + &shifter;
        (&shifted - shifter, reinterpret(&shifted, self.int))
    }

    /// Writes `x` as `k ln 2 + r`, and returns `e^r - 1` and `k + offset`. The latter is in the
    /// integer form that [`nearest`](Self::nearest) returns.
    fn exp_parts(&self, x: &Expr, offset: i32) -> (Expr, Expr) {
        let (whole, k) = self.nearest(x * LOG2_E, offset);
        let r = x - &whole * self.ln_2[0] - &whole * self.ln_2[1];
        (&r + &r * &r * polynomial(&r, self.terms[0] - 1, |n| factorial(n + 2).recip()), k)
    }

    /// Returns the condition that `e^x` is well within the range of normal numbers, and a value
    /// that is `e^x` where the condition holds.
    fn usual_exp(&self, x: &Expr) -> (Expr, Expr) {
        let (fraction, k) = self.exp_parts(x, 0);
        // Shifting `k` to the exponent's place also drops its high bits.
        let scaled = reinterpret(&(fraction + 1.0), self.int) + (k << self.fraction_bits);
        (x.abs().lt(f64::from(self.bias - 3) / LOG2_E), reinterpret(&scaled, self.float))
    }

    /// `e^x` for any `x`, including NaN and those whose result is subnormal or overflows.
    fn any_exp(&self, x: &Expr) -> Expr {
        // Beyond ±`reach` the result is 0 or infinite. With the operands in this order, the clamp
        // passes a NaN through.
        let reach = f64::from(self.bias + self.fraction_bits + 3) / LOG2_E;
        let x = Expr::from(reach).min(Expr::from(-reach).max(x));
        // 2^k is applied as two factors, so that results near either end of the range come out
        // right.
        let (fraction, exponents) = self.exp_parts(&x, 2 * self.bias);
        let first = (&exponents >> 1) << self.fraction_bits;
        let second = (exponents << self.fraction_bits) - &first;
        (fraction + 1.0) * reinterpret(&first, self.float) * reinterpret(&second, self.float)
    }

    fn exp(&self, x: &Expr) -> Expr {
        fall_back(self.usual_exp(x), self.any_exp(x))
    }

    /// The bits of the float `value`, as an integer.
    fn bits(&self, value: f64) -> Expr {
        reinterpret(&Expr::from(value).cast_to(self.float), self.int)
    }

    /// `ln(x / 2^scale)`, for a positive, normal `x` and an integer `scale`.
    fn log_of_normal(&self, x: &Expr, scale: Expr) -> Expr {
        // x = 2^k m, with m between 1/√2 and √2.
        let least = self.bits(SQRT_2 / 2.0);
        let above = reinterpret(x, self.int) - &least;
        let fraction = &above & ((Expr::from(1).cast_to(self.int) << self.fraction_bits) - 1);
        let f = reinterpret(&(fraction + least), self.float) - 1.0;
        let k = ((above >> self.fraction_bits).cast::<i32>() - scale).cast_to(self.float);
        // ln m = 2 atanh s, and 2s = f - s f keeps the leading term exact.
        let s = &f / (&f + 2.0);
        let square = &s * &s;
        let tail = &square * polynomial(&square, self.terms[1], |n| 2.0 / f64::from(2 * n + 3));
        &k * self.ln_2[0] + (&f - (s * (&f - tail) - &k * self.ln_2[1]))
    }

    /// Returns the condition that `x` is positive, normal and finite, and a value that is `ln x`
    /// where the condition holds.
    fn usual_log(&self, x: &Expr) -> (Expr, Expr) {
        // Adding the least normal number's bits makes infinities and NaNs negative, so one test
        // serves.
        let least = self.bits(self.least_normal());
        ((reinterpret(x, self.int) + &least).ge(least * 2), self.log_of_normal(x, 0.into()))
    }

    fn least_normal(&self) -> f64 {
        2_f64.powi(1 - self.bias)
    }

    /// `ln x` for any `x`, including subnormal, zero, negative, infinite and NaN.
    fn any_log(&self, x: &Expr) -> Expr {
        let is_subnormal = x.lt(self.least_normal());
        let scale = self.fraction_bits + 1;
        let normal = select(&is_subnormal, x * 2_f64.powi(scale), x);
        let finite = self.log_of_normal(&normal, select(is_subnormal, scale, 0));
        let special =
            select(x.eq(0.0), Expr::from(f64::NEG_INFINITY).cast_to(self.float), f64::NAN);
        select(x.gt(0.0), select(x.lt(f64::INFINITY), finite, x), special)
    }

    fn log(&self, x: &Expr) -> Expr {
        fall_back(self.usual_log(x), self.any_log(x))
    }

    /// The sine or the cosine, as `op` says.
    fn sine(&self, x: &Expr, op: Arith) -> Expr {
        let (whole, k) = self.nearest(x * FRAC_2_PI, 0);
        let r = self.half_pi.iter().fold(x.clone(), |r, &part| r - &whole * part);
        let square = &r * &r;
        let series = |first: i32| {
            &square
                * polynomial(&square, self.terms[2], |n| {
                    (-1_f64).powi(n + 1) / factorial(2 * n + first)
                })
        };
        let quadrant = k + i32::from(op == Arith::Cos);
        let value = select((&quadrant & 1).eq(0), &r + &r * series(3), series(2) + 1.0);
        let usual = select((quadrant & 2).eq(0), &value, -&value);
        let general = Expr::new(Kind::Arith(op), self.float, vec![x.clone()]);
        fall_back((x.abs().le(USUAL_ANGLE), usual), general)
    }

    fn tanh(&self, x: &Expr) -> Expr {
        // tanh |x| = -m / (m + 2) with m = e^(-2|x|) - 1, which keeps its digits near 0.
        let (fraction, k) = self.exp_parts(&Expr::from(-64.0).max(x.abs() * -2.0), 0);
        let scale = reinterpret(&((k + self.bias) << self.fraction_bits), self.float);
        let m = &scale * fraction + (&scale - 1.0);
        let magnitude = (&m / (&m + 2.0)).abs();
        select(x.lt(0.0), -&magnitude, &magnitude)
    }

    fn pow(&self, base: &Expr, exponent: &Expr) -> Expr {
        let magnitude = self.any_exp(&(exponent * self.any_log(&base.abs())));
        let is_whole = |value: Expr| value.floor().eq(&value);
        let is_odd = is_whole(exponent.clone()) & !is_whole(exponent * 0.5);
        let magnitude = select(base.abs().eq(1.0) & exponent.eq(exponent), 1.0, magnitude);
        let signed = select(is_odd & reinterpret(base, self.int).lt(0), -&magnitude, &magnitude);
        let is_complex = base.lt(0.0) & base.gt(f64::NEG_INFINITY) & !is_whole(exponent.clone());
        let general =
            select(exponent.eq(0.0) | base.eq(1.0), 1.0, select(is_complex, f64::NAN, signed));
        let (is_usual_base, logarithm) = self.usual_log(base);
        let (is_usual_result, usual) = self.usual_exp(&(exponent * logarithm));
        fall_back((is_usual_base & is_usual_result, usual), general)
    }
}

impl Expr {
    /// Checks that this is a float, and builds a function of it with the constants for its type.
    fn elementary(&self, name: &str, build: impl Fn(&Format, &Self) -> Self) -> Self {
        // The coefficients are computed here, on the user's thread.
        let _float_mode = stagelight::internal::DefaultFloatMode::enter();
        Self::combine(name, FLOATS, &[self], |x| {
            build(if x[0].ty() == Type::F64 { &DOUBLE } else { &SINGLE }, &x[0])
        })
    }

    /// `e` to this power, within 2 units in the last place (ulp).
    pub fn exp(&self) -> Self {
        self.elementary("exp", Format::exp)
    }

    /// The natural logarithm, within 2 ulp.
    pub fn log(&self) -> Self {
        self.elementary("log", Format::log)
    }

    /// This to the power `exponent`, within `2 + 3 |exponent · log self|` ulp.
    ///
    /// Special cases are those of [`f64::powf`].
    pub fn pow(&self, exponent: impl Into<Self>) -> Self {
        Self::combine("pow", FLOATS, &[self, &exponent.into()], |both| {
            both[0].elementary("pow", |format, base| format.pow(base, &both[1]))
        })
    }

    /// The sine, within 3 ulp. Beyond ±8,000 it is computed a lane at a time, which is slow.
    pub fn sin(&self) -> Self {
        self.elementary("sin", |format, x| format.sine(x, Arith::Sin))
    }

    /// The cosine, as accurate as [`sin`](Self::sin).
    pub fn cos(&self) -> Self {
        self.elementary("cos", |format, x| format.sine(x, Arith::Cos))
    }

    /// The hyperbolic tangent, within 4 ulp.
    pub fn tanh(&self) -> Self {
        self.elementary("tanh", Format::tanh)
    }
}
