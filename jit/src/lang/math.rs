//! Elementary functions, written in the language itself.
//!
//! So they vectorise, and give the same bits under every schedule and in the interpreter. Each
//! reduces its argument to a short interval and sums a Taylor series there.

use std::f64::consts::{FRAC_2_PI, LOG2_E, SQRT_2};

use super::expr::FLOATS;
use super::{Expr, Kind, select};
use crate::Type;
use crate::scalar::{Arith, Scalar};

/// What differs between `f32` and `f64`.
struct Format {
    float: Type,
    int: Type,
    fraction_bits: i32,
    bias: i32,
    /// ln 2 and π/2 as sums, whose leading parts times a whole number are exact.
    ln_2: [f64; 2],
    half_pi: [f64; 4],
    /// Series terms for exp, log, and sin or cos.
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

fn reinterpret(value: &Expr, ty: Type) -> Expr {
    Expr::new(Kind::Arith(Arith::Reinterpret), ty, vec![value.clone()])
}

impl Format {
    /// Adding this leaves a small number's nearest integer in the sum's low bits.
    fn shifter(&self) -> Expr {
        Expr::of(Scalar::from_float(self.float, 1.5 * 2_f64.powi(self.fraction_bits)))
    }

    /// The nearest whole number, as a float and as an integer.
    fn nearest(&self, x: Expr) -> (Expr, Expr) {
        let shifted = x + self.shifter();
        (
            &shifted - self.shifter(),
            reinterpret(&shifted, self.int) - reinterpret(&self.shifter(), self.int),
        )
    }

    fn power_of_two(&self, exponent: Expr) -> Expr {
        reinterpret(&((exponent + self.bias) << self.fraction_bits), self.float)
    }

    /// `k` and `e^r - 1`, where `x = k ln 2 + r`.
    fn exp_parts(&self, x: &Expr) -> (Expr, Expr) {
        // Past this the result is 0 or infinite. In this order of operands a NaN stays one.
        let reach = f64::from(self.bias + self.fraction_bits + 3) / LOG2_E;
        let x = Expr::from(reach).min(Expr::from(-reach).max(x));
        let (whole, k) = self.nearest(&x * LOG2_E);
        let r = x - &whole * self.ln_2[0] - &whole * self.ln_2[1];
        (k, &r + &r * &r * polynomial(&r, self.terms[0] - 1, |n| factorial(n + 2).recip()))
    }

    fn exp(&self, x: &Expr) -> Expr {
        let (k, fraction) = self.exp_parts(x);
        // Two factors, so that results near either end of the range come out right.
        let half = &k >> 1;
        (fraction + 1.0) * self.power_of_two(&k - &half) * self.power_of_two(half)
    }

    fn log(&self, x: &Expr) -> Expr {
        let is_subnormal = x.lt(2_f64.powi(1 - self.bias));
        let normal = select(&is_subnormal, x * 2_f64.powi(self.fraction_bits + 1), x);
        // x = 2^k m, with m between 1/√2 and √2.
        let bits = reinterpret(&normal, self.int);
        let k = (&bits - reinterpret(&Expr::from(SQRT_2 / 2.0).cast_to(self.float), self.int))
            >> self.fraction_bits;
        let f = reinterpret(&(bits - (&k << self.fraction_bits)), self.float) - 1.0;
        let k =
            reinterpret(&(k + reinterpret(&self.shifter(), self.int)), self.float) - self.shifter();
        let k = select(is_subnormal, &k - (self.fraction_bits + 1), &k);
        // ln m = 2 atanh s, and 2s = f - s f keeps the leading term exact.
        let s = &f / (&f + 2.0);
        let square = &s * &s;
        let tail = &square * polynomial(&square, self.terms[1], |n| 2.0 / f64::from(2 * n + 3));
        let finite = &k * self.ln_2[0] + (&f - (s * (&f - tail) - &k * self.ln_2[1]));
        let special = select(
            x.eq(0.0),
            Expr::from(f64::NEG_INFINITY).cast_to(self.float),
            select(x.lt(0.0), f64::NAN, x),
        );
        select(x.gt(0.0) & x.lt(f64::INFINITY), finite, special)
    }

    /// `sin(x + quarter_turns π/2)`.
    fn sine(&self, x: &Expr, quarter_turns: i32) -> Expr {
        let (whole, k) = self.nearest(x * FRAC_2_PI);
        let r = self.half_pi.iter().fold(x.clone(), |r, &part| r - &whole * part);
        // Far out the reduction fails, but the result should still look like a sine.
        let r = Expr::from(1.0).min(Expr::from(-1.0).max(r));
        let square = &r * &r;
        let series = |first: i32| {
            &square
                * polynomial(&square, self.terms[2], |n| {
                    (-1_f64).powi(n + 1) / factorial(2 * n + first)
                })
        };
        let quadrant = k + quarter_turns;
        let value = select((&quadrant & 1).eq(0), &r + &r * series(3), series(2) + 1.0);
        select((quadrant & 2).eq(0), &value, -&value)
    }

    fn tanh(&self, x: &Expr) -> Expr {
        // tanh |x| = -m / (m + 2) with m = e^(-2|x|) - 1, which keeps its digits near 0.
        let (k, fraction) = self.exp_parts(&Expr::from(-64.0).max(x.abs() * -2.0));
        let scale = self.power_of_two(k);
        let m = &scale * fraction + (&scale - 1.0);
        let magnitude = (&m / (&m + 2.0)).abs();
        select(x.lt(0.0), -&magnitude, &magnitude)
    }

    fn pow(&self, base: &Expr, exponent: &Expr) -> Expr {
        let magnitude = self.exp(&(exponent * self.log(&base.abs())));
        let is_whole = |value: Expr| value.floor().eq(&value);
        let by_parity = select(is_whole(exponent * 0.5), &magnitude, -&magnitude);
        let signed = select(is_whole(exponent.clone()), by_parity, f64::NAN);
        select(exponent.eq(0.0) | base.eq(1.0), 1.0, select(base.lt(0.0), signed, &magnitude))
    }
}

impl Expr {
    fn elementary(&self, name: &str, build: impl FnOnce(&Format, &Self) -> Self) -> Self {
        let format = if self.ty() == Type::F64 { &DOUBLE } else { &SINGLE };
        self.require(name, FLOATS, || build(format, &self.cast_to(self.ty())))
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
    /// Special cases are those of [`f64::powf`], but for three: a base of -0 counts as +0, -∞ to a
    /// fractional power is NaN, and so is -1 to an infinite power.
    pub fn pow(&self, exponent: impl Into<Self>) -> Self {
        Self::combine("pow", FLOATS, &[self, &exponent.into()], |both| {
            both[0].elementary("pow", |format, base| format.pow(base, &both[1]))
        })
    }

    /// The sine, within 3 ulp for arguments up to ±8,000. Beyond that digits are lost.
    pub fn sin(&self) -> Self {
        self.elementary("sin", |format, x| format.sine(x, 0))
    }

    /// The cosine, as accurate as [`sin`](Self::sin).
    pub fn cos(&self) -> Self {
        self.elementary("cos", |format, x| format.sine(x, 1))
    }

    /// The hyperbolic tangent, within 4 ulp.
    pub fn tanh(&self) -> Self {
        self.elementary("tanh", Format::tanh)
    }
}
