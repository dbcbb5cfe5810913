//! What the whole-system tests share.

mod guarded;
pub mod process;
pub mod random;
pub mod simulated;

pub use guarded::Guarded;

/// Resident bytes that belong to no file, and the number of mappings.
pub fn footprint() -> (usize, usize) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let mappings = std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    (1024 * kibibytes.trim_end_matches("kB").trim().parse::<usize>().unwrap(), mappings)
}

/// The manual's Rust samples run as tests.
#[cfg(doctest)]
#[doc = concat!(
    include_str!("../../README.md"),
    include_str!("../../docs/profiling.md"),
    include_str!("../../docs/spans.md"),
    include_str!("../../docs/language.md"),
    include_str!("../../docs/tutorial.md"),
    include_str!("../../docs/tuning.md"),
    include_str!("../../docs/embedding.md"),
)]
struct Manual;
