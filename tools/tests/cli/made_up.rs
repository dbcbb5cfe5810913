//! Profiles from a fake clock.

use std::time::Duration;

use stagelight::profile::{FuncDetails, Inlined, Machine};
use stagelight::{Counters, FuncId, FuncSpec, Pipeline, Profile, Settings, Simulation, Span};

/// Eight runs of a stage, and of a parallel one with the func `inner` inside. The sixth is slow.
pub(crate) fn made_up([name, inner]: [&str; 2], inner_micros: u64, bytes: u64) -> Profile {
    let mut settings = Settings::default();
    settings.timeline = true;
    let (simulation, mut funcs) = (Simulation::with(settings, 2, 1), Pipeline::builder(name));
    let _current = simulation.profiler().make_current();
    let inlined = vec![Inlined {
        name: inner.chars().take(5).chain(".edged".chars()).collect(),
        copies: 1,
        operations: 1,
    }];
    let details = FuncDetails {
        element_type: "f32".into(),
        shape: "x, y".into(),
        schedule: "compute_at(blend, y)".into(),
        inputs: vec!["decode".into()],
        inlined,
        ..FuncDetails::default()
    };
    let (decode, blend) =
        (funcs.func("decode"), funcs.func(FuncSpec::new("blend").stack_bytes(256)));
    let nested = funcs.func(FuncSpec::new(inner).inside(blend).details(details));
    let per_point = Counters {
        points_computed: 3,
        points_needed: 1,
        vector_loads: 1,
        vector_stores: 1,
        bytes_loaded: 12,
        bytes_stored: 12,
        ..Counters::default()
    };
    let points = funcs.tally([(nested, per_point)]);
    funcs
        .nest_line("produce blend:", Some(blend))
        .nest_line("  parallel for y:", None)
        .nest_line(format!("    produce {inner}:"), Some(nested));
    let pipeline = funcs.build();
    pipeline.compiled_in(Duration::from_micros(2500));
    for frame in 0..8 {
        let (span, run) = (Span::start(name, inner), pipeline.start_in(decode));
        span.measure(inner, f64::from(frame), "KiB");
        run.tag(format_args!("{inner} {frame}"));
        simulation.advance(Duration::from_millis(if frame == 5 { 30 } else { 4 }));
        run.stage(blend);
        run.parallel(|tasks| {
            let task = tasks.start(blend);
            task.allocated(nested, bytes);
            task.count(points, 1_000_000);
            task.within(nested, || simulation.advance(Duration::from_micros(inner_micros)));
            simulation.advance(Duration::from_millis(5));
        });
        run.stage(FuncId::FREEING);
        simulation.advance(Duration::from_micros(100));
        drop(run);
    }
    let mut profile = simulation.profiler().snapshot();
    profile.machines = vec![Machine { cpu: "Made-up CPU".into(), threads: 2 }];
    profile
}
