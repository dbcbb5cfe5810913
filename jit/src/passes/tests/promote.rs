use super::*;
use crate::passes::promote;

/// Fills two vectors of a stack buffer, and copies out the one at the offset that `read_at` gives.
fn tile(read_at: impl FnOnce(&mut Fixture) -> Id) -> (Fixture, Vec<Stmt>) {
    let mut f = Fixture::default();
    let data = f.buffer("data", Type::F32);
    let tile = f.buffer("tile", Type::F32);
    let lane = f.lane(4);
    f.nest.buffers[tile.index()].storage = Storage::Stack { bytes: 32 };
    let mut body = vec![Stmt::Allocate { buffer: tile, elements: f.sum(8, &[]) }];
    for offset in [0, 4].map(|first| f.sum(first, &[(lane, 1)])) {
        body.push(store(tile, offset, f.load(data, offset)));
    }
    let first = read_at(&mut f);
    let offset = f.sum(0, &[(first, 1), (lane, 1)]);
    body.push(store(data, lane, f.load(tile, offset)));
    (f, body)
}

#[test]
fn a_buffer_that_is_used_only_at_constant_places_becomes_locals() {
    let (mut f, body) = tile(|f| f.sum(4, &[]));
    insta::assert_snapshot!(f.through(body, promote::run));
}

#[test]
fn a_read_at_a_variable_place_or_across_two_vectors_keeps_it_in_memory() {
    for (mut f, body) in [tile(|f| f.argument("place")), tile(|f| f.sum(2, &[]))] {
        f.assert_unchanged(body, promote::run);
    }
}
