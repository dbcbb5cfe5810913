//! This process's memory, as Linux reports it.

fn status_bytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    1024.0 * line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().unwrap()
}

/// Resident bytes that belong to no file.
pub fn resident() -> f64 {
    status_bytes("RssAnon")
}

/// The most bytes that have been resident.
pub fn peak_resident() -> f64 {
    status_bytes("VmHWM")
}

/// Bytes, in a unit that suits them.
pub fn show(bytes: f64) -> String {
    stagelight::internal::units::bytes(bytes as u64)
}
