//! How many multiply-adds this machine can do, measured by a loop that does nothing else.
#![allow(unsafe_code)]

use std::time::Duration;

use stagelight_jit::Target;

use crate::timing::seconds_each;
use crate::widest;

/// The number of independent sums. It is enough to hide the instruction's latency, and small enough
/// that they all stay in registers.
const SUMS: usize = 12;
const STEPS: usize = 20_000;

#[cfg(target_arch = "x86_64")]
macro_rules! spin {
    ($name:ident, $features:literal, $splat:ident, $multiply_add:ident) => {
        #[target_feature(enable = $features)]
        fn $name() {
            use std::arch::x86_64::{$multiply_add, $splat};
            use std::hint::black_box;
            let [a, b] = black_box([$splat(1e-3); 2]);
            let mut sums = black_box([$splat(0.0); SUMS]);
            for _ in 0..STEPS {
                for sum in &mut sums {
                    *sum = $multiply_add(a, b, *sum);
                }
            }
            black_box(sums);
        }
    };
}

#[cfg(target_arch = "x86_64")]
spin!(spin_avx512, "avx512f", _mm512_set1_ps, _mm512_fmadd_ps);
#[cfg(target_arch = "x86_64")]
spin!(spin_avx2, "avx2,fma", _mm256_set1_ps, _mm256_fmadd_ps);

/// `f32` multiply-adds a second, on `threads` threads at once for about `block`. Returns `None`
/// unless the processor has AVX2 or AVX-512.
pub fn multiply_adds_per_second(threads: usize, block: Duration) -> Option<f64> {
    let spin: unsafe fn() = match widest() {
        #[cfg(target_arch = "x86_64")]
        Target::X86Avx512 => spin_avx512,
        #[cfg(target_arch = "x86_64")]
        Target::X86Avx2 => spin_avx2,
        _ => return None,
    };
    let each = (SUMS * STEPS) as f64 * f64::from(widest().lanes::<f32>());
    // SAFETY: the processor can run that target, which has the features that its loop needs.
    let rate = || each / seconds_each(block, || unsafe { spin() });
    std::thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).map(|_| scope.spawn(rate)));
        Some(rate() + others.into_iter().map(|other| other.join().unwrap()).sum::<f64>())
    })
}
