//! A schedule as a value, as a file, and as Rust.

use stagelight_benches::Family;
use stagelight_jit::{
    ErrorKind, Func, Input, Param, Pipeline, PipelineSchedule, RDom, Target, Var, sum,
};
use stagelight_tests::simulated::{X, Y};

// This is what `printed_as_rust` expects, so that test also shows that the printed code compiles.
#[rustfmt::skip]
mod printed {
    use super::*;
    include!("snapshots/schedule.rs");
}

/// A pipeline without a schedule, and its handles.
fn algorithm() -> (Pipeline, [Func; 4], Input, Param, RDom) {
    let mut p = Pipeline::new("Every kind");
    let (input, size) = (p.input::<i32>("input", 2), p.param("size", 3));
    let r = p.rdom([(0, input.extent(0))]);
    let twin = p.func("in", [X, Y], input.at((X, Y)) * 2);
    let other = p.func("in", [X, Y], input.at((X, Y)) + size);
    let total = p.func("row total", [Y], sum(r, other.at((r.x(), Y))));
    p.update(total, Y, total.at(Y) + twin.at((r.x(), Y)));
    let output = p.func("output", [X, Y], twin.at((X, Y)) + other.at((X, Y)) - total.at(Y));
    (p, [twin, other, total, output], input, size, r)
}

fn scheduled() -> (Pipeline, Func) {
    let (mut p, [twin, other, total, output], input, size, r) = algorithm();
    let [strip, tile] = Var::named(["strip", "a \"tile\""]);
    let half = input.extent(0) / 2;
    p.schedule(output).specialize(size.expr().eq(3) & (&half * &half).lt(100)).unroll(X, 2);
    p.schedule(output)
        .expect_range(X, 0, 8)
        .split(Y, strip, Y, 4)
        .fuse(X, Y, tile)
        .parallel(strip)
        .vectorize(tile, 4);
    p.schedule(total).store_root().compute_root().skip_profiling();
    p.schedule(total.update(0)).vectorize(r.x(), 8);
    p.schedule(twin)
        .compute_root()
        .reorder_storage([Y, X])
        .bound(X, input.min(0), input.extent(0))
        .reorder([Y, X]);
    p.schedule(other).compute_with(twin, X);
    let copy = p.wrap(input, &[twin]);
    p.schedule(copy).compute_at(twin, Y);
    (p, output)
}

#[test]
fn printed_as_rust() {
    let schedule = scheduled().0.current_schedule().unwrap();
    assert_eq!(format!("pub(super) {schedule}"), include_str!("snapshots/schedule.rs"));
    let (mut p, funcs, input, size, r) = algorithm();
    printed::schedule_every_kind(&mut p, funcs, input, size, r);
    assert_eq!(p.current_schedule().unwrap(), schedule);
}

#[test]
fn a_file_of_version_1_opens_whole() {
    let (original, output) = scheduled();
    let text =
        format!("\u{feff}{}", include_str!("snapshots/schedule-1.json").replace('\n', "\r\n"));
    let (mut p, funcs, ..) = algorithm();
    p.set_schedule(&PipelineSchedule::from_json(&text).unwrap()).unwrap();
    assert_eq!(p.current_schedule(), original.current_schedule());
    assert_eq!(p.lowering(&[funcs[3]]).unwrap(), original.lowering(&[output]).unwrap());
}

#[test]
fn every_hand_schedule_can_be_saved_cleared_and_put_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("schedule.json");
    for family in Family::all() {
        let mut definition = family.workload([16, 16], Target::Host).definition;
        let (p, outputs) = (&mut definition.pipeline, [definition.output]);
        let (schedule, loops) = (p.current_schedule().unwrap(), p.loop_nest(&outputs).unwrap());
        schedule.save(&path).unwrap();
        p.clear_schedule();
        assert_ne!(p.current_schedule().unwrap(), schedule);
        p.set_schedule(&PipelineSchedule::load(&path).unwrap()).unwrap();
        assert_eq!(
            (p.current_schedule().unwrap(), p.loop_nest(&outputs).unwrap()),
            (schedule, loops)
        );
    }
}

#[test]
fn another_algorithms_schedule_is_refused_and_changes_nothing() {
    let schedule = scheduled().0.current_schedule().unwrap();
    let mut p = Pipeline::new("other");
    let f = p.func("in", [X, Y], X);
    p.schedule(f).parallel(Y);
    let before = p.current_schedule();
    let error = p.set_schedule(&schedule).unwrap_err();
    assert!(
        error.to_string().contains("another algorithm, `Every kind`: its func 0 is not like `in`"),
        "{error}"
    );
    assert_eq!(p.current_schedule(), before);
}

#[test]
fn a_file_that_is_no_schedule_says_so() {
    let text = include_str!("snapshots/schedule-1.json");
    let cases = [
        (text[..text.len() / 2].into(), "damaged"),
        (text.replace("\"version\": 1", "\"version\": 9"), "version 9"),
        (
            r#"{"format": "stagelight-profile", "version": 2}"#.into(),
            "its format is `stagelight-profile`",
        ),
    ];
    for (text, cause) in cases {
        let error = PipelineSchedule::from_json(&text).unwrap_err();
        assert!(error.kind() == ErrorKind::File && error.to_string().contains(cause), "{error}");
    }
    assert_eq!(PipelineSchedule::load("no/such/file").unwrap_err().kind(), ErrorKind::File);
}

#[test]
fn a_damaged_schedule_is_refused_or_is_another_good_one() {
    let (rng, text) = (&mut fastrand::Rng::with_seed(1), include_str!("snapshots/schedule-1.json"));
    let mut outcomes = [0; 2];
    for _ in 0..1500 {
        let mut lines = Vec::from_iter(text.lines().map(String::from));
        let [at, other] = [(); 2].map(|()| rng.usize(..lines.len()));
        lines[at] = match rng.u8(..4) {
            0 => lines[other].clone(),
            1 => String::new(),
            _ => lines[at].replacen(
                char::is_numeric,
                ["0", "1", "4", "7", "-1", "99999999"][rng.usize(..6)],
                1,
            ),
        };
        let (mut p, funcs, ..) = algorithm();
        let loops = PipelineSchedule::from_json(&lines.join("\n")).and_then(|schedule| {
            assert!(schedule.to_string().starts_with("fn "));
            p.set_schedule(&schedule)?;
            p.loop_nest(&[funcs[3]])
        });
        outcomes[usize::from(loops.is_ok())] += 1;
    }
    assert!(outcomes.iter().all(|&count| count > 100), "{outcomes:?}");
}
