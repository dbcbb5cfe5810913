//! Asking for too much, in a process that is killed if the refusal is costly.

use std::fs::File;

use stagelight::Profile;
use stagelight::profile::ReadError;
use stagelight_jit::{Error, ErrorKind, Expr, Func, Pipeline, Threads, Var, limits};
use stagelight_tests::simulated::{X, Y};

/// Allows one more gibibyte of addresses, and a minute of processor time.
fn cap_memory_and_time() {
    let size = &crate::threads("host", "VmSize:")[0];
    let kibibytes: libc::rlim_t = size.trim_end_matches(" kB").parse().unwrap();
    for (resource, cap) in [(libc::RLIMIT_AS, 1024 * kibibytes + (1 << 30)), (libc::RLIMIT_CPU, 60)]
    {
        // SAFETY: the limit is valid for the call.
        let status =
            unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: cap, rlim_max: cap }) };
        assert_eq!(status, 0);
    }
}

#[track_caller]
fn assert_refused(limit: impl ToString, define: impl FnOnce(&mut Pipeline) -> Func) {
    let mut p = Pipeline::new("too much");
    let output = define(&mut p);
    let error = p.compile(&[output]).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Limit && error.to_string().contains(&limit.to_string()),
        "{error}"
    );
}

/// A pipeline whose parallel tasks each need a square of `u64`, as a function from its side to a run.
fn squares() -> impl Fn(i32) -> Result<[i32; 64], Error> {
    let mut p = Pipeline::new("squares");
    let last = p.param("last", 0_i32);
    let huge = p.func("huge", [X, Y], Expr::constant(1_u64));
    let output = p.func("output", [X], X + (huge.at((0, 0)) + huge.at((last, last))).cast::<i32>());
    p.schedule(output).parallel(X);
    p.schedule(huge).compute_at(output, X);
    let (compiled, threads) = (p.compile(&[output]).unwrap(), Threads::new(3));
    move |side| {
        let mut result = [0; 64];
        compiled
            .call()
            .output(output, &mut result[..])
            .param(last, side - 1)
            .threads(&threads)
            .run()?;
        Ok(result)
    }
}

/// Writes a sparse file in the current folder.
pub(crate) fn past_the_limits() {
    let run_square = squares();
    cap_memory_and_time();

    assert_refused(limits::EXPR_DEPTH, |p| {
        p.func("deep", [X], (0..200_000).fold(X.expr(), |value, step| value ^ step))
    });
    assert_refused(limits::FUNCS, |p| {
        let first = p.func("first", [X], X);
        (0..50_000).fold(first, |last, link| p.func(format!("link {link}"), [X], last.at(X)))
    });
    assert_refused(limits::OPERATIONS, |p| {
        let leaf = p.func("leaf", [X], X);
        (0..60).fold(leaf, |last, _| p.func("tree", [X], last.at(2 * X) + last.at(2 * X + 1)))
    });
    assert_refused(limits::DIMENSIONS, |p| {
        p.func("wide", Var::named(["a", "b", "c", "d", "e", "f", "g"]), 0)
    });
    assert_refused(limits::UNROLLED, |p| {
        let output = p.func("unrolled", [X, Y], X + Y);
        p.schedule(output).unroll(X, 200).unroll(Y, 200);
        output
    });
    assert_eq!(run_square(1 << 29).unwrap_err().kind(), ErrorKind::Overflow);

    File::create("huge.json").unwrap().set_len(3 << 30).unwrap();
    assert!(matches!(Profile::load("huge.json"), Err(ReadError::TooLarge)));
    let nested = format!(r#"{{"format_version": 1, "pipelines": {}"#, "[".repeat(10_000_000));
    assert!(matches!(Profile::from_json(nested.as_bytes()), Err(ReadError::Truncated)));
}

/// The cap makes the allocation fail even on a system that promises any amount of memory.
pub(crate) fn no_memory() {
    let run_square = squares();
    cap_memory_and_time();
    let error = run_square(1 << 21).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Allocation);
    assert_eq!(
        error.to_string(),
        "`huge`: there is no memory for its 32.0 TiB; `compute_at` an inner loop, or ask for less at once"
    );
    assert!(run_square(4).unwrap().into_iter().eq(2..66));
    let profile = stagelight::snapshot();
    let stats = profile.pipeline("squares").unwrap();
    assert_eq!(
        (stats.runs, stats.failed_runs, stats.memory_current, stats.num_allocs),
        (1, 1, 0, 64)
    );
}
