//! Every mistake names the func, the cause and the mend.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use stagelight::Profiler;
use stagelight_jit::{
    Buffer, Error, ErrorKind, Expr, Func, Input, Pipeline, Shape, Threads, Var, select, sum,
};
use stagelight_tests::simulated::{X, Y, doing};

const Z: Var = Var::new("z");

fn producer_and_consumer(p: &mut Pipeline) -> (Func, Func) {
    let f = p.func("f", [X, Y], X + Y);
    (f, p.func("g", [X, Y], f.at((X, Y)) + f.at((X, Y + 1))))
}

fn scan(p: &mut Pipeline) -> (Func, stagelight_jit::RDom) {
    let (r, f) = (p.rdom([(0, 9), (0, 9)]), p.func("f", [X], 0));
    p.update(f, X, f.at(X) * 3 + r.x() * r.y());
    (f, r)
}

/// Defines a func, changes its schedule, and gives it as the output.
macro_rules! scheduled {
    (|$p:ident, $f:ident, $g:ident| $schedule:expr) => {
        |$p, _| {
            let ($f, $g) = producer_and_consumer($p);
            _ = ($f, $schedule);
            $g
        }
    };
}

#[test]
fn mistakes_in_a_pipeline() {
    type Mistake = fn(&mut Pipeline, Input) -> Func;
    let mistakes: &[Mistake] = &[
        |p, bytes| p.func("f", [X], bytes.at(X) + X),
        |p, bytes| p.func("f", [X], bytes.at(X) * 300),
        |p, bytes| p.func("f", [X], bytes.at(X) * 0.5),
        |p, bytes| p.func("f", [X], bytes.at(X).sqrt()),
        |p, bytes| p.func("f", [X], select(bytes.at(X), 1, 0)),
        |p, bytes| p.func("f", [X], bytes.at(bytes.at(X))),
        |p, bytes| p.func("f", [X], bytes.at((X, X))),
        |p, bytes| p.func("f", [X], bytes.extent(1)),
        |p, _| p.func("f", [X], Y),
        |p, _| p.func("f", [X, X], 0),
        |p, _| p.func("f", [X], Pipeline::new("other").func("g", [X], 0).at(X)),
        |p, _| {
            let pair = p.func("pair", [X], (1, 2));
            p.func("f", [X], pair.at(X))
        },
        |p, _| {
            let r = p.rdom([(0, 3)]);
            p.func("f", [X], r.x())
        },
        |p, _| {
            let r = p.rdom([(0, X)]);
            p.func("f", [X], sum(r, r.x()))
        },
        |p, _| {
            let (f, g) = producer_and_consumer(p);
            p.update(f, (X, Y), g.at((X, Y)));
            g
        },
        |p, _| {
            let f = p.func("f", [X], 0);
            p.update(f, X, f.at(X - 1));
            f
        },
        |p, bytes| {
            let f = p.func("f", [X], 0);
            p.update(f, X, bytes.at(X));
            f
        },
        |p, bytes| p.func("f", [X], bytes.at(bytes.at(X).cast::<f32>().exp().cast::<i32>())),
        |p, bytes| p.func("f", [X], bytes.at(X * i32::MAX * i32::MAX * i32::MAX)),
        scheduled!(|p, f, g| p.schedule(f).vectorize(X, 4)),
        scheduled!(|p, f, g| p.schedule(g).parallel(Z)),
        scheduled!(|p, f, g| p.schedule(g).split(X, Y, Z, 4)),
        scheduled!(|p, f, g| p.schedule(g).split(X, X, Z, 0)),
        scheduled!(|p, f, g| p.schedule(g).fuse(Y, X, Z)),
        scheduled!(|p, f, g| p.schedule(g).vectorize(X, 4).vectorize(Y, 4)),
        scheduled!(|p, f, g| p.schedule(g).vectorize(Y, 4).parallel(X)),
        scheduled!(|p, f, g| p.schedule(g).vectorize(X, 65)),
        scheduled!(|p, f, g| p.schedule(g).unroll(X, 32).unroll(Y, 32)),
        scheduled!(|p, f, g| p.schedule(g).bound(Z, 0, 3)),
        scheduled!(|p, f, g| p.schedule(g.update(0)).parallel(X)),
        scheduled!(|p, f, g| p.schedule(f).compute_at(g, Z)),
        scheduled!(|p, f, g| p.schedule(f).compute_at(g, Y).store_at(g, X)),
        scheduled!(|p, f, g| p.schedule(g).compute_at(f, X)),
        scheduled!(|p, f, g| {
            p.schedule(g).parallel(Y);
            p.schedule(f).store_root().compute_at(g, X)
        }),
        |p, _| {
            let (f, r) = scan(p);
            p.schedule(f.update(0)).parallel(r.y());
            f
        },
        |p, _| {
            let (f, r) = scan(p);
            p.schedule(f.update(0)).reorder([r.y(), r.x()]);
            f
        },
        scheduled!(|p, f, g| p.schedule(f).bound(X, 0, 3)),
        scheduled!(|p, f, g| [p.wrap(f, &[g]), p.wrap(f, &[g])]),
        |p, _| p.func("f", [X], 0.123_456_79 * X.cast::<f64>()),
    ];
    let mut messages = String::new();
    for mistake in mistakes {
        let mut p = Pipeline::new("mistaken");
        let bytes = p.input::<u8>("bytes", 1);
        let output = mistake(&mut p, bytes);
        let error = p.compile(&[output]).unwrap_err();
        writeln!(messages, "{:?} {error}", error.kind()).unwrap();
    }
    insta::assert_snapshot!(messages);
}

#[test]
fn mistakes_in_a_call() {
    let mut p = Pipeline::new("called");
    let (input, scale, reach) =
        (p.input::<u8>("input", 1), p.param("scale", 1_i32), p.param("reach", 0_i32));
    let grid = p.func("grid", [X, Y], X + Y);
    let output = p.func(
        "output",
        [X],
        input.at(X * scale / 2 - 1).cast::<i32>() + grid.at((0, 0)) + grid.at((reach, reach)),
    );
    p.schedule(grid).compute_root();
    p.schedule(output).bound(X, 0, 8);
    let (compiled, bytes) = (
        p.compile(&[output]).unwrap(),
        Buffer::<u8>::with_shape(Shape::planar(&[5]).at_origin(&[-1])).unwrap(),
    );
    let far = Buffer::<u8>::with_shape(Shape::planar(&[5]).at_origin(&[i32::MAX - 5])).unwrap();
    let (mut result, mut short, mut long) = ([7; 8], [0; 4], [0; 9]);
    let errors: [Result<(), Error>; 11] = [
        compiled.call().output(output, &mut result[..]).run(),
        compiled.call().input(input, &[0_u16; 9][..]).output(output, &mut result[..]).run(),
        compiled
            .call()
            .input(input, &Buffer::<u8>::new(&[9, 9]))
            .output(output, &mut result[..])
            .run(),
        compiled.call().input(input, &[0_u8; 9][..]).output(output, &mut result[..]).run(),
        compiled.call().input(input, &far).output(output, &mut result[..]).run(),
        compiled.call().input(input, &bytes).output(grid, &mut result[..]).run(),
        compiled.call().input(input, &bytes).output(output, &mut short[..]).run(),
        compiled.call().input(input, &bytes).output(output, &mut long[..]).run(),
        compiled
            .call()
            .input(input, &bytes)
            .output(output, &mut result[..])
            .param(scale, 1.5)
            .run(),
        compiled
            .call()
            .input(input, &bytes)
            .output(output, &mut result[..])
            .param(scale, i32::MAX)
            .run(),
        compiled
            .call()
            .input(input, &bytes)
            .output(output, &mut result[..])
            .param(reach, 1 << 29)
            .run(),
    ];
    assert_eq!(result, [7; 8], "a refused call writes nothing");
    insta::assert_snapshot!(
        errors
            .map(Result::unwrap_err)
            .map(|error| format!("{:?} {error}\n", error.kind()))
            .concat()
    );
}

#[test]
fn a_panic_in_a_parallel_loop_leaves_the_next_run_right() {
    let (profiler, mut p, should_panic) =
        (Profiler::new(), Pipeline::new("fragile"), Arc::new(AtomicBool::new(true)));
    let (_current, reach, panics) =
        (profiler.make_current(), p.param("reach", 0_i32), should_panic.clone());
    let risky = doing(&mut p, "risky", (), move || {
        if panics.load(Ordering::Relaxed) {
            std::panic::resume_unwind(Box::new("ouch"));
        }
    });
    let square = p.func("square", [X, Y], Expr::constant(1_u64));
    let output = p.func(
        "output",
        [X],
        risky.at(X) + (square.at((0, 0)) + square.at((reach, reach))).cast::<i32>(),
    );
    p.schedule(output).parallel(X);
    [risky, square].into_iter().for_each(|func| _ = p.schedule(func).compute_at(output, X));
    let (compiled, threads, mut result) = (p.compile(&[output]).unwrap(), Threads::new(3), [0; 64]);
    let mut run = |size: i32| {
        compiled.call().output(output, &mut result[..]).param(reach, size).threads(&threads).run()
    };

    assert_eq!(
        catch_unwind(AssertUnwindSafe(|| run(0))).unwrap_err().downcast_ref(),
        Some(&"ouch")
    );
    should_panic.store(false, Ordering::Relaxed);
    run(3).unwrap();
    assert!(result.into_iter().eq(2..66));
    let stats = &profiler.snapshot().pipelines[0];
    assert_eq!(
        (stats.runs, stats.failed_runs, stats.memory_current, stats.num_allocs),
        (1, 1, 0, 128)
    );
}

#[test]
fn an_extern_funcs_error_is_the_source() {
    let mut p = Pipeline::new("failing");
    let output = p.extern_func::<i32>("output", [X], (), |_, _| Err(std::fmt::Error.into()));
    for compiled in [p.compile(&[output]), p.interpreter(&[output])] {
        let error = compiled.unwrap().call().output(output, &mut [0][..]).run().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Extern);
        assert!(std::error::Error::source(&error).unwrap().is::<std::fmt::Error>());
    }
}

#[test]
fn the_interpreter_refuses_an_extern_func_whose_reads_are_too_far_apart() {
    let mut p = Pipeline::new("far");
    let grid = p.func("grid", [X, Y], X + Y);
    let corners = [grid.at((0, 0)), grid.at((1 << 29, 1 << 29))];
    let output = p.extern_func::<i32>("output", [X], corners, |_, _| Ok(()));
    let interpreter = p.interpreter(&[output]).unwrap();
    let error = interpreter.call().output(output, &mut [0][..]).run().unwrap_err();
    assert_eq!((error.kind(), error.subject()), (ErrorKind::Allocation, "output"));
}
