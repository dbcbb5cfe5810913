//! Spans, their statistics and the timeline.

use std::sync::{Arc, Barrier};

use stagelight::report::Options;
use stagelight::{Profiler, ReportTo, Settings, Simulation, Span, span};
use stagelight_jit::{Buffer, Pipeline, Threads};
use stagelight_tests::simulated::*;

fn with_timeline(capacity: usize) -> Simulation {
    let mut settings = Settings::default();
    (settings.timeline, settings.timeline_capacity) = (true, capacity);
    Simulation::with(settings, 1, 1)
}

/// A top-level span around one span for each layer.
fn inference(simulation: &Simulation, layers: &[(&str, u64)]) {
    let _inference = span!("inference");
    simulation.advance(ms(1));
    for &(name, millis) in layers {
        let layer = Span::start(name, "cpu");
        layer.measure("energy", 2.0 * millis as f64, "mJ");
        simulation.advance(ms(millis));
    }
}

#[test]
fn statistics_have_self_time_and_measurements_and_runs_merge_by_name() {
    let simulation = with_timeline(100);
    let _current = simulation.profiler().make_current();
    inference(&simulation, &[("conv", 4), ("pool", 1)]);
    inference(&simulation, &[("pool", 3), ("norm", 2), ("conv", 6)]);
    let mut profile = simulation.profiler().snapshot();

    let (top, conv) =
        (profile.spans.named("inference").unwrap(), profile.spans.named("conv").unwrap());
    assert_eq!((top.count, top.total, top.self_time), (2, ms(18), ms(2)));
    assert_eq!((conv.min, conv.mean(), conv.max, &*conv.category), (ms(4), ms(5), ms(6), "cpu"));
    let energy = conv.measurement("energy").unwrap();
    assert_eq!(
        (energy.count, energy.min, energy.mean(), energy.max, &*energy.unit),
        (2, 8.0, 10.0, 12.0, "mJ")
    );

    let tree = serde_json::to_value(profile.spans.tree()).unwrap();
    let layers = &tree[0]["children"];
    assert_eq!(layers[0]["times_ns"], serde_json::json!([4_000_000, 6_000_000]));
    assert_eq!(layers[1]["measurements"], serde_json::json!([["energy", "mJ", [2.0, 6.0]]]));
    assert_eq!((&layers[2]["name"], &layers[2]["runs"]), (&"norm".into(), &serde_json::json!([1])));

    profile.machines[0] = stagelight::profile::Machine { cpu: "Any".into(), threads: 1 };
    insta::assert_snapshot!(text(
        &profile,
        &Options { span_sequence: true, per_run: true, ..Options::default() }
    ));
    assert!(!text(&profile, &Options::default()).contains("start ms"));
    assert!(
        !text(
            &profile,
            &Options { span_sequence: true, span_statistics: false, ..Options::default() }
        )
        .contains("mean")
    );
}

#[test]
fn a_span_once_begun_always_ends_and_an_open_one_blocks_nothing() {
    let simulation = with_timeline(100);
    let (profiler, _current) = (simulation.profiler(), simulation.profiler().make_current());
    let (first, second) = (span!("first"), span!("second"));
    profiler.disable();
    let unrecorded = span!("unrecorded");
    simulation.advance(ms(1));
    drop(first);
    assert_eq!(profiler.snapshot().spans.statistics.len(), 1);
    profiler.enable();
    simulation.advance(ms(1));
    drop((second, unrecorded));
    let totals: Vec<_> = profiler
        .snapshot()
        .spans
        .statistics
        .into_iter()
        .map(|stats| (stats.name, stats.total))
        .collect();
    assert_eq!(totals, [("first".into(), ms(1)), ("second".into(), ms(2))]);
}

#[test]
fn the_timeline_keeps_the_newest_spans_and_the_statistics_all() {
    let simulation = with_timeline(1000);
    let _current = simulation.profiler().make_current();
    for index in 0..25_000 {
        let span = span!("step");
        span.measure("index", f64::from(index), "");
        simulation.stall(ms(1));
    }
    let spans = simulation.profiler().snapshot().spans;
    assert_eq!(
        (spans.timeline.len(), spans.dropped, spans.statistics[0].count, spans.statistics[0].total),
        (1000, 24_000, 25_000, ms(25_000))
    );
    assert!(
        spans
            .timeline
            .iter()
            .zip(24_000..)
            .all(|(span, index)| span.start == ms(index)
                && span.measurements[0].value == index as f64)
    );
}

#[test]
fn compiling_runs_stages_and_each_workers_share_are_spans_of_the_runs_profiler() {
    let (simulation, other, barrier) =
        (with_timeline(100), Profiler::new(), Arc::new(Barrier::new(2)));
    let (_other, _current, mut p) =
        (other.make_current(), simulation.profiler().make_current(), Pipeline::new("auto"));
    let inner = doing(&mut p, "inner", (), move || {
        let _own = span!("own");
        barrier.wait();
    });
    let output = p.func("output", [X], inner.at(X));
    p.schedule(output).parallel(X);
    p.schedule(inner).compute_at(output, X);
    p.compile(&[output])
        .unwrap()
        .call()
        .output(output, &mut Buffer::<i32>::new(&[2]))
        .threads(&Threads::new(2))
        .run()
        .unwrap();

    let spans = simulation.profiler().snapshot().spans;
    let describe = |(depth, span): (usize, &stagelight::profile::SpanEvent)| {
        let stats = &spans.statistics[span.name];
        format!("{depth} {} {}", stats.name, stats.category)
    };
    let outline: Vec<_> = spans.nested().into_iter().map(describe).collect();
    assert_eq!(
        outline,
        [
            "0 auto compile",
            "0 auto run",
            "1 output stage",
            "2 output task",
            "3 own ",
            "2 output task",
            "3 own "
        ]
    );
    assert!(spans.threads.len() == 2 && other.snapshot().is_empty());
}

#[test]
fn a_profiler_can_report_when_it_is_dropped() {
    let (folder, mut settings) = (tempfile::tempdir().unwrap(), Settings::default());
    settings.report = ReportTo::File(folder.path().join("report.txt"));
    let profiler = Profiler::with(settings);
    drop((profiler.make_current(), span!("work")));
    assert!(!folder.path().join("report.txt").exists());
    drop(profiler);
    assert!(std::fs::read_to_string(folder.path().join("report.txt")).unwrap().contains("work"));
}

#[test]
fn names_past_the_limit_are_counted_together() {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    (0..70_000).for_each(|name| drop(Span::start(&name.to_string(), "")));
    let spans = profiler.snapshot().spans;
    assert_eq!(
        (spans.statistics.len(), spans.named("(other names)").unwrap().count),
        (65_536, 70_000 - 65_535)
    );
}
