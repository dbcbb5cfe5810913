//! The sizes and numbers of threads that pipelines are timed at.

/// One way to run every pipeline.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    /// What tables call it.
    pub name: &'static str,
    /// How many threads.
    pub threads: usize,
    /// Turns a pipeline's usual size into the size to run it at.
    pub resize: fn([u32; 2]) -> [u32; 2],
}

/// All the conditions. The first is the one that the schedules are tuned for.
pub const CONDITIONS: [Condition; 5] = [
    Condition { name: "usual size", threads: 2, resize: |size| size },
    Condition { name: "64x64", threads: 2, resize: |_| [64, 64] },
    Condition {
        name: "1001x777",
        threads: 2,
        resize: |[width, _]| if width < 1000 { [101, 77] } else { [1001, 777] },
    },
    Condition { name: "one thread", threads: 1, resize: |size| size },
    Condition {
        name: "ten times the size",
        threads: 2,
        resize: |size| size.map(|side| (f64::from(side) * 10_f64.sqrt()) as u32 / 8 * 8),
    },
];
