//! Figures as people read them: three significant digits and a unit.

use std::time::Duration;

/// A number with three significant digits, or all of its whole ones.
pub fn number(value: f64) -> String {
    match value.abs() {
        size if size >= 1e15 || (size > 0.0 && size < 1e-3) => format!("{value:.2e}"),
        size if size >= 999.5 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as u64))
        }
        size if size >= 99.95 || size.fract() == 0.0 => format!("{value:.0}"),
        _ => three_digits(value),
    }
}

fn three_digits(value: f64) -> String {
    let decimals = [99.95, 9.995, 0.9995].iter().take_while(|&&step| value.abs() < step).count();
    format!("{value:.decimals$}")
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let digits = if unit == 0 { format!("{value:.0}") } else { three_digits(value) };
    format!("{digits} {}", units[unit])
}

/// A time, from `12 ns` to `3.50 s`.
pub fn time(time: Duration) -> String {
    scaled(time.as_nanos() as f64, 1000.0, &["ns", "µs", "ms", "s"])
}

/// A size in binary units, such as `1.50 MiB`.
pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// An exact count, such as `1,048,576`.
pub fn count(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// A fraction as a percentage, such as `12.5%`.
pub fn percent(fraction: f64) -> String {
    format!("{:.1}%", 100.0 * fraction)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_up_moves_to_the_next_unit() {
        let times = [0, 999, 9_996, 999_499, 999_600, 4_000_000_000_000].map(Duration::from_nanos);
        assert_eq!(times.map(time), ["0 ns", "999 ns", "10.0 µs", "999 µs", "1.00 ms", "4000 s"]);
        assert_eq!([1000, 6 << 30].map(bytes), ["0.977 KiB", "6.00 GiB"]);
        assert_eq!([3.0, 0.25, -1234.4, 1e-5].map(number), ["3", "0.250", "-1,234", "1.00e-5"]);
    }
}
