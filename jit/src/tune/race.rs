//! Whether one schedule is really faster than another, on a machine whose speed comes and goes.

use std::time::Duration;

/// A challenger that is slower than this at first is not timed again.
const HOPELESS: f64 = 1.08;
/// Three pairs settle it if the challenger takes less than this fraction of the time in each.
const CLEAR: f64 = 0.9;
/// After this many pairs, it must have won all but one, and by this much in the median.
const PAIRS: usize = 9;
const NARROW: f64 = 0.985;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Side {
    Holder,
    Challenger,
}

/// A challenger's win.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Win {
    /// The time of its run, and the holder's time over that.
    pub(super) time: Duration,
    pub(super) gain: f64,
}

/// Races a challenger against a holder whose runs have lately taken `usual`, which is brought up to date.
///
/// `time` is given a side and the most that a run may take. It returns the time of a run, or `None` if that
/// was stopped. The challenger wins only if the pairs leave little doubt.
pub(super) fn race(
    usual: &mut Duration,
    mut time: impl FnMut(Side, Duration) -> Option<Duration>,
) -> Option<Win> {
    // The first run also faults its memory in.
    let limit = usual.mul_f64(2.5) + Duration::from_millis(2);
    let is_hopeful = |time: Duration| time < usual.mul_f64(HOPELESS);
    if !is_hopeful(time(Side::Challenger, limit)?) && !is_hopeful(time(Side::Challenger, limit)?) {
        return None;
    }
    let mut pairs = Vec::new();
    while pairs.len() < PAIRS {
        let mut sides = [Side::Holder, Side::Challenger];
        sides.rotate_left(pairs.len() % 2);
        let mut times = [time(sides[0], 2 * limit)?, time(sides[1], 2 * limit)?];
        times.rotate_left(pairs.len() % 2);
        pairs.push(times);
        let ratios =
            || pairs.iter().map(|[holder, challenger]| challenger.div_duration_f64(*holder));
        let [holder, challenger] =
            [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side].as_secs_f64())));
        let win = Win { time: Duration::from_secs_f64(challenger), gain: median(ratios()).recip() };
        if pairs.len() > 1 {
            *usual = Duration::from_secs_f64(holder);
        }
        match ratios().filter(|&ratio| ratio >= 1.0).count() {
            2.. => return None,
            _ if pairs.len() >= 3 && ratios().all(|ratio| ratio < CLEAR) => return Some(win),
            _ if pairs.len() >= 4 && win.gain < NARROW.recip() => return None,
            _ if pairs.len() == PAIRS => return Some(win),
            _ => {}
        }
    }
    None
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2].midpoint(values[(values.len() - 1) / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 races a challenger wins if its runs take `ratio` of the holder's, when any run may
    /// take up to `noise` longer.
    fn wins(ratio: f64, noise: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let usual = Duration::from_millis(10);
        let mut time = |side, _| {
            Some(usual.mul_f64(
                if side == Side::Holder { 1.0 } else { ratio }
                    * (1.0 + noise * random.f64().powi(3)),
            ))
        };
        (0..1000).filter(|_| race(&mut usual.clone(), &mut time).is_some()).count()
    }

    #[test]
    fn a_faster_schedule_wins_and_a_slower_one_hardly_ever_does() {
        assert_eq!([wins(0.97, 0.0), wins(1.0, 0.0)], [1000, 0]);
        assert!(wins(0.7, 0.5) > 900 && wins(0.95, 0.05) > 900);
        assert!(
            wins(1.0, 0.5) < 30 && wins(1.05, 0.5) < 5,
            "{} {}",
            wins(1.0, 0.5),
            wins(1.05, 0.5)
        );
    }

    #[test]
    fn a_run_that_was_stopped_loses() {
        assert_eq!(race(&mut Duration::from_millis(1), |_, _| None), None);
    }
}
