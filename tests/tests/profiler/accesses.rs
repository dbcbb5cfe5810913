//! The counts of each kind of load and store, under schedules that must keep their vectors.

use stagelight::Profiler;
use stagelight_jit::{Buffer, Func, Pipeline, Var};
use stagelight_tests::simulated::{X, Y, realize};

fn counters(define: impl FnOnce(&mut Pipeline, Func) -> Func) -> stagelight::Counters {
    let (profiler, mut p) = (Profiler::new(), Pipeline::new("dense"));
    let (_current, input) = (profiler.make_current(), p.input::<i32>("input", 2));
    let edged = p.clamp_edges(input);
    let output = define(&mut p, edged);
    p.compile(&[output])
        .unwrap()
        .call()
        .input(input, &Buffer::<i32>::new(&[400, 10]))
        .output(output, &mut Buffer::<i32>::new(&[200, 10]))
        .run()
        .unwrap();
    profiler.snapshot().pipelines[0].func("output").unwrap().counters
}

#[test]
fn interiors_use_whole_vectors_for_stencils_strides_and_upsampling() {
    for coordinate in [X - 1, 2 * X - 1, 3 * X, (X - 1) / 2, 300 - X] {
        let counters = counters(|p, edged| {
            let output = p.func("output", [X, Y], edged.at((coordinate, Y)));
            p.schedule(output).vectorize(X, 8);
            output
        });
        // Three times x leaves the input for the last third of each row.
        assert!(
            counters.gathered_loads == 0
                && counters.scalar_stores <= 660
                && counters.vector_loads >= 170,
            "{counters:?}"
        );
    }
}

#[test]
fn fused_tiles_keep_their_vectors() {
    let counters = counters(|p, edged| {
        let ([xo, yo, tile], output) =
            (Var::named(["xo", "yo", "tile"]), p.func("output", [X, Y], edged.at((X, Y))));
        p.schedule(output)
            .tile([X, Y], [xo, yo], [X, Y], [64, 4])
            .fuse(xo, yo, tile)
            .parallel(tile)
            .vectorize(X, 8);
        output
    });
    assert_eq!((counters.vector_stores, counters.scalar_stores), (250, 0));
}

#[test]
fn the_last_block_of_a_row_or_a_column_overlaps_the_one_before() {
    let counters = counters(|p, edged| {
        let doubled = p.func("doubled", [X, Y], 2 * edged.at((X, Y)));
        let output = p.func("output", [X, Y], doubled.at((X, Y)) + 1);
        p.schedule(output).parallel(Y).vectorize(X, 16).unroll(X, 3).unroll(Y, 4);
        p.schedule(doubled).compute_at(output, X).vectorize(X, 16);
        output
    });
    // 200 by 10 takes 5 by 3 blocks, each of 3 by 4 vectors.
    assert_eq!((counters.vector_stores, counters.scalar_stores), (180, 0));
}

#[test]
fn no_block_spills_into_the_next_strip() {
    let counters = counters(|p, edged| {
        let output = p.func("output", [X, Y], edged.at((X, Y)));
        p.schedule(output)
            .split(Y, Var::new("strip"), Y, 5)
            .unroll(Y, 4)
            .vectorize(X, 4)
            .unroll(X, 2);
        output
    });
    assert_eq!((counters.vector_stores, counters.scalar_stores), (500, 0));
}

#[test]
fn blocks_stay_in_step_with_an_upsampled_input() {
    let counters = counters(|p, edged| {
        let output = p.func("output", [X, Y], edged.at((X / 2, Y)));
        p.schedule(output).bound(X, 0, 200).vectorize(X, 8).unroll(X, 2);
        output
    });
    assert_eq!((counters.gathered_loads, counters.vector_loads), (0, 250));
}

#[test]
fn a_buffer_with_its_channels_first_is_stored_in_whole_vectors() {
    let (profiler, mut p, c) = (Profiler::new(), Pipeline::new("packed"), Var::new("c"));
    let (_current, output) = (profiler.make_current(), p.func("output", [c, X], 3 * X + c));
    p.schedule(output).bound(c, 0, 3).unroll(c, 3).vectorize(X, 8);
    let packed = realize(&p.compile(&[output]).unwrap(), output, &[3, 40]);
    assert_eq!(packed.as_slice(), Vec::from_iter(0..120));
    let counters = profiler.snapshot().pipelines[0].func("output").unwrap().counters;
    assert_eq!((counters.vector_stores, counters.scattered_stores), (15, 0));
}
