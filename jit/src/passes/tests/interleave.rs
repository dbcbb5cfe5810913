use super::*;
use crate::passes::interleave;

/// A store to `pixels` with a stride of 3 at each of `channels`.
fn channels(channels: &[i64], reads_itself: bool) -> (Fixture, Vec<Stmt>) {
    let mut f = Fixture::default();
    let planes = f.buffer("planes", Type::U8);
    let pixels = f.buffer("pixels", Type::U8);
    let lane = f.lane(16);
    let stores = channels.iter().map(|&channel| {
        let from = f.sum(100 * channel, &[(lane, 1)]);
        let to = f.sum(channel, &[(lane, 3)]);
        store(pixels, to, f.load(if reads_itself { pixels } else { planes }, from))
    });
    let body = stores.collect();
    (f, body)
}

#[test]
fn stores_that_fill_each_others_gaps_are_joined_in_any_order() {
    let (mut f, body) = channels(&[2, 0, 1], false);
    insta::assert_snapshot!(f.through(body, interleave::run));
}

#[test]
fn stores_that_leave_a_gap_or_read_their_own_buffer_stay_apart() {
    for (mut f, body) in [channels(&[0, 1], false), channels(&[0, 1, 2], true)] {
        f.assert_unchanged(body, interleave::run);
    }
}
