//! Checks that following each rule of advice makes a pipeline faster, and that the tuned pipelines get
//! almost no advice.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::Duration;

use stagelight::Profiler;
use stagelight::profile::{Advice, Rule};
use stagelight_benches::lessons::LESSONS;
use stagelight_benches::scoreboard::{Scoreboard, percent, row, times};
use stagelight_benches::timing::{Estimate, alternate, show};
use stagelight_benches::{Family, Ours, Workload};
use stagelight_jit::{Target, Threads};
use stagelight_pipelines::{APPS, App, Tuning};

const BRIEFLY: Duration = Duration::from_millis(200);
const SECOND: Duration = Duration::from_secs(1);
const MOST_STEPS: usize = 8;

fn advice_for(mut workload: Workload, threads: &Threads, time: Duration) -> Vec<Advice> {
    let profiler = Profiler::new();
    let _current = profiler.make_current();
    Ours::compile(&workload.definition, Target::Host).time(&mut workload.buffers, threads, time);
    stagelight::shutdown();
    profiler.snapshot().pipelines.remove(0).advice
}

/// Follows the first piece of advice until there is none. Returns what each piece gained.
fn follow_advice(mut workload: Workload, threads: &Threads) -> Vec<f64> {
    let mut gains = Vec::new();
    while let Some(advice) = advice_for(workload.clone(), threads, BRIEFLY)
        .into_iter()
        .find(|it| it.rule != Rule::FewSamples)
    {
        let before = Ours::compile(&workload.definition, Target::Host);
        let definition = &mut workload.definition;
        if gains.len() == MOST_STEPS
            || !definition.pipeline.follow(&[definition.output], &advice).unwrap()
        {
            break;
        }
        let (after, buffers) =
            (Ours::compile(definition, Target::Host), RefCell::new(&mut workload.buffers));
        let time =
            |ours: &Ours| ours.time(&mut buffers.borrow_mut(), threads, Duration::from_millis(10));
        let samples = alternate(5, &mut [&mut || time(&before), &mut || time(&after)]);
        let gain = *gains.push_mut(samples[0].over(&samples[1]).median().value);
        row(
            workload.name,
            [format!("{:?}", advice.rule), times(gain), format!("  {}", advice.suggestion)],
        );
    }
    gains
}

fn main() -> ExitCode {
    let mut board = Scoreboard::from_arguments();
    let threads = Threads::new(2);
    let whole = |count: f64| count.to_string();
    row("rule", ["fires", "once mended", "before", "after", "faster by"]);
    for lesson in LESSONS {
        let name = format!("{:?}", lesson.rule);
        if !board.wants(&name) {
            continue;
        }
        let workloads = [false, true].map(lesson.workload);
        let fires = workloads.clone().map(|workload| {
            advice_for(workload, &threads, SECOND).iter().any(|advice| advice.rule == lesson.rule)
        });
        let sides = workloads.map(|workload| {
            (Ours::compile(&workload.definition, Target::Host), RefCell::new(workload.buffers))
        });
        let time = |side: usize| {
            sides[side].0.time(&mut sides[side].1.borrow_mut(), &threads, Duration::from_millis(15))
        };
        let samples = alternate(board.rounds(), &mut [&mut || time(0), &mut || time(1)]);
        let gain = samples[0].over(&samples[1]).median();
        row(
            &name,
            fires
                .map(|fires| fires.to_string())
                .into_iter()
                .chain(samples.iter().map(|sample| show(sample.median().value)))
                .chain([times(gain.value)]),
        );
        board.at_least(&format!("{name}: gain from following it"), gain, 1.1, times);
        board.at_most(
            &format!("{name}: wrong verdicts"),
            Estimate::exact(f64::from(u8::from(!fires[0]) + u8::from(fires[1]))),
            0.0,
            whole,
        );
    }
    let mut gains = Vec::new();
    for family in Family::all().filter(|family| board.wants(&format!("follow {}", family.name))) {
        let mut workload = family.workload(family.size.map(|side| side / 3), Target::Host);
        match App::named(family.name) {
            Some(app) => workload.definition = app.define(Tuning::Naive),
            None => workload.definition.pipeline.clear_schedule(),
        }
        // With everything inlined, a deep pipeline is past the limit on code.
        let definition = &workload.definition;
        if let Err(error) = definition.pipeline.compile(&[definition.output]) {
            println!("left out: {error}");
            continue;
        }
        gains.extend(follow_advice(workload, &threads));
    }
    if !gains.is_empty() {
        let helped = gains.iter().filter(|&&gain| gain > 1.02).count() as f64 / gains.len() as f64;
        let what = format!(
            "of {} pieces of advice on plain schedules, those that gain over 2%",
            gains.len()
        );
        board.at_least(&what, Estimate::exact(helped), 0.9, percent);
    }
    if board.wants("tuned") {
        let given = APPS
            .iter()
            .flat_map(|app| advice_for(Workload::of(app, app.size), &threads, SECOND))
            .filter(|advice| advice.rule != Rule::FewSamples);
        let given =
            given.inspect(|advice| println!("tuned, {}: {}", advice.func, advice.evidence)).count();
        board.at_most(
            "advice for the ten tuned schedules",
            Estimate::exact(given as f64),
            2.0,
            whole,
        );
    }
    board.finish()
}
