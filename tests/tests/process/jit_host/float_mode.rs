//! Hosts that flush subnormal numbers to zero, round differently, or trap.

use std::arch::asm;

use stagelight_jit::{Expr, Pipeline, Threads};
use stagelight_tests::simulated::{X, doing};

use super::{on_two_threads, users_pool};

const DEFAULT: u32 = 0x1f80;
/// Flushes subnormal results and operands to zero, and rounds towards zero.
const AUDIO: u32 = DEFAULT | 0x8040 | 0x6000;
/// Traps on invalid operations, division by zero and overflow.
const TRAPPING: u32 = DEFAULT & !0x0680;
const SUBNORMAL: u32 = (1e-30_f32 * 1e-10).to_bits();

/// This thread's MXCSR, without the flags that record past exceptions.
fn mode() -> u32 {
    let mut mode = 0_u32;
    // SAFETY: this stores four bytes to `mode`.
    unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mode) };
    mode & !0x3f
}

fn set_mode(mode: u32) {
    // SAFETY: the mode is valid, and the tests themselves do no arithmetic in it.
    unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const mode) };
}

/// Runs `work` in `host_mode`, which it must leave as it found it.
fn in_mode<R>(host_mode: u32, work: impl FnOnce() -> R) -> R {
    set_mode(host_mode);
    let result = work();
    let after = mode();
    set_mode(DEFAULT);
    assert_eq!(after, host_mode);
    result
}

/// The bits of two points of a func, from compiled code and from the interpreter.
fn bits_in_mode(host_mode: u32, define: impl FnOnce(&mut Pipeline) -> Expr) -> [[u32; 2]; 2] {
    in_mode(host_mode, || {
        let mut p = Pipeline::new("floats");
        let value = define(&mut p);
        let output = p.func("output", [X], value);
        [p.compile(&[output]), p.interpreter(&[output])].map(|callable| {
            let mut result = [0_f32; 2];
            callable.unwrap().call().output(output, &mut result[..]).run().unwrap();
            result.map(f32::to_bits)
        })
    })
}

#[test]
fn the_callers_mode_changes_no_result() {
    let subnormals = [[SUBNORMAL; 2]; 2];
    assert_eq!(bits_in_mode(AUDIO, |p| p.param("tiny", 1e-30_f32) * 1e-10_f32), subnormals);
    assert_eq!(bits_in_mode(AUDIO, |_| Expr::constant(1e-30_f32) * 1e-10_f32), subnormals);
    assert_eq!(bits_in_mode(AUDIO, |_| f32::from_bits(SUBNORMAL).into()), subnormals);
    let logarithm = |_: &mut Pipeline| (X.cast::<f32>() + 1.7).log();
    assert_eq!(bits_in_mode(AUDIO, logarithm), bits_in_mode(DEFAULT, logarithm));
    let infinities = [[f32::INFINITY.to_bits(); 2]; 2];
    assert_eq!(bits_in_mode(TRAPPING, |p| p.param("one", 1_f32) / 0.0), infinities);
}

#[test]
fn a_mode_that_an_extern_func_sets_ends_with_it() {
    let bits = bits_in_mode(DEFAULT, |p| {
        let careless = doing(p, "careless", (), || set_mode(AUDIO));
        (careless.at(0) + 1).cast::<f32>() * 1e-30_f32 * 1e-10_f32
    });
    assert_eq!(bits, [[SUBNORMAL; 2]; 2]);
}

#[test]
fn helpers_compute_in_the_default_mode_and_a_users_pool_keeps_its_own() {
    let pool = users_pool(|| set_mode(AUDIO));
    for threads in [Threads::new(2), Threads::with_pool(pool.clone())] {
        let mut p = Pipeline::new("floats");
        let output = on_two_threads(&mut p, || assert_eq!(mode(), DEFAULT));
        let compiled = p.compile(&[output]).unwrap();
        let mut result = [0; 2];
        let mut call = compiled.call();
        in_mode(AUDIO, || call.output(output, &mut result[..]).threads(&threads).run()).unwrap();
    }
    assert_eq!(pool.install(mode), AUDIO);
}
