//! Compares the schedules that are found from an algorithm alone with hand schedules, ours and Halide's, and
//! with the code of Halide's Adams2019 autoscheduler.
//!
//! Each row has a name to filter by: `NAME by rules`, `NAME in 10 s`, `NAME in 60 s` and `NAME resized`. With
//! `STAGELIGHT_BENCH_SHOW` set, it also prints each schedule.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use stagelight_benches::last::LAST;
use stagelight_benches::peer::{Peer, Theirs};
use stagelight_benches::scoreboard::{Scoreboard, largest, row, times};
use stagelight_benches::timing::{Estimate, alternate, show};
use stagelight_benches::{Family, Ours, Workload};
use stagelight_jit::{Target, Threads, Tuner};
use stagelight_pipelines::Definition;

const BLOCK: Duration = Duration::from_millis(15);
const THREADS: usize = 2;

/// A comparison: its name, the limit on its geometric mean, and any limit on its worst case.
type Comparison = (&'static str, f64, Option<f64>);
const RULES: Comparison = ("by rules, over our hand schedule", 1.3, Some(2.5));
const BRIEF: Comparison = ("tuned for 10 s, over our hand schedule", 1.0, Some(1.25));
const ADAMS: Comparison = ("tuned for 10 s, over Adams2019", 0.5, None);
const BRIEF_HALIDE: Comparison = ("tuned for 10 s, over Halide's best hand schedule", 1.0, None);
const LONG: Comparison = ("tuned for 60 s, over Halide's best hand schedule", 0.75, None);
const RESIZED: Comparison = ("tuned at the usual size, over tuned at another", 1.2, Some(1.2));

struct Bench {
    board: Scoreboard,
    peer: Option<Peer>,
    threads: Threads,
    /// Each ratio so far, with its comparison and whether its pipeline is one of the last six.
    ratios: Vec<(Comparison, bool, Estimate)>,
}

/// What a found schedule is timed against.
enum Rival<'a> {
    Ours(&'a Definition),
    Halide(Option<Theirs>),
}

impl Bench {
    /// The workload's algorithm, tuned from no schedule at all, and the number of trials that that took.
    fn tuned(&self, workload: &mut Workload, seconds: u64) -> (Definition, usize) {
        let mut found = workload.definition.clone();
        found.pipeline.clear_schedule();
        let plain = found.pipeline.interpreter(&[found.output]).unwrap();
        let mut example = found.call(&plain, &mut workload.buffers);
        let tuned = found
            .pipeline
            .tune(example.threads(&self.threads), Tuner::new(Duration::from_secs(seconds)))
            .unwrap();
        std::env::var_os("STAGELIGHT_BENCH_SHOW").inspect(|_| println!("{tuned}"));
        (found, tuned.trials)
    }

    /// Prints a row for `found` against each rival, after checking that its output is the hand schedule's.
    fn compare(
        &mut self,
        label: &str,
        note: String,
        (found, workload): (&Definition, &mut Workload),
        rivals: &[(Comparison, Rival<'_>)],
    ) {
        std::env::var_os("STAGELIGHT_BENCH_SHOW")
            .inspect(|_| println!("{}", found.pipeline.current_schedule().unwrap()));
        let ours = Ours::compile(found, Target::Host);
        let mut by_hand = workload.buffers.clone();
        Ours::compile(&workload.definition, Target::Host).run(&mut by_hand, &self.threads);
        ours.run(&mut workload.buffers, &self.threads);
        assert!(by_hand.output == workload.buffers.output, "{}: the outputs differ", workload.name);

        let buffers = RefCell::new(&mut workload.buffers);
        let time = |ours: &Ours| ours.time(&mut buffers.borrow_mut(), &self.threads, BLOCK);
        let mut cells = vec![note, String::new()];
        for (comparison, rival) in rivals {
            let mut time_rival: Box<dyn FnMut() -> f64> = match *rival {
                Rival::Ours(definition) => {
                    let other = Ours::compile(definition, Target::Host);
                    Box::new(move || time(&other))
                }
                Rival::Halide(Some(theirs)) => {
                    let buffers = &buffers;
                    Box::new(move || theirs.time(&mut buffers.borrow_mut(), BLOCK))
                }
                Rival::Halide(None) => {
                    cells.push(String::new());
                    continue;
                }
            };
            let samples =
                alternate(self.board.rounds().min(9), &mut [&mut || time(&ours), &mut *time_rival]);
            let ratio = samples[0].over(&samples[1]).median();
            self.ratios.push((*comparison, LAST.iter().any(|it| it.name == workload.name), ratio));
            cells[1] = show(samples[0].median().value);
            cells.push(times(ratio.value));
        }
        row(&format!("{} {label}", workload.name), cells);
    }

    /// Returns the seconds that choosing took.
    fn by_rules(&mut self, family: &Family) -> f64 {
        let mut workload = family.workload(family.size, Target::Host);
        let (by_hand, mut found) = (workload.definition.clone(), workload.definition.clone());
        let sizes = found.sizes(&workload.buffers).machine(Target::Host, THREADS);
        let started = Instant::now();
        found.pipeline.autoschedule(&sizes).unwrap();
        let seconds = started.elapsed().as_secs_f64();
        self.compare(
            "by rules",
            show(seconds),
            (&found, &mut workload),
            &[(RULES, Rival::Ours(&by_hand))],
        );
        seconds
    }

    fn by_measuring(&mut self, family: &Family) {
        let [is_brief, is_long, is_resized] = ["in 10 s", "in 60 s", "resized"]
            .map(|it| self.board.wants(&format!("{} {it}", family.name)));
        if !(is_brief || is_long || is_resized) {
            return;
        }
        let mut workload = family.workload(family.size, Target::Host);
        let by_hand = workload.definition.clone();
        let halide =
            self.peer.and_then(|peer| peer.fastest(family.name, "host", &mut workload.buffers));
        let adams =
            self.peer.and_then(|peer| peer.fastest(family.name, "adams", &mut workload.buffers));
        if is_brief || is_resized {
            let (found, trials) = self.tuned(&mut workload, 10);
            let rivals = [
                (BRIEF, Rival::Ours(&by_hand)),
                (BRIEF_HALIDE, Rival::Halide(halide)),
                (ADAMS, Rival::Halide(adams)),
            ];
            self.compare("in 10 s", trials.to_string(), (&found, &mut workload), &rivals);
            for (label, scale) in
                [("at a quarter", 0.5), ("at four times", 2.0)].into_iter().filter(|_| is_resized)
            {
                let mut other = family.workload(
                    family.size.map(|side| (f64::from(side) * scale) as u32),
                    Target::Host,
                );
                let ((there, trials), mut moved) =
                    (self.tuned(&mut other, 10), other.definition.clone());
                moved.pipeline.set_schedule(&found.pipeline.current_schedule().unwrap()).unwrap();
                self.compare(
                    label,
                    trials.to_string(),
                    (&moved, &mut other),
                    &[(RESIZED, Rival::Ours(&there))],
                );
            }
        }
        if is_long {
            let (found, trials) = self.tuned(&mut workload, 60);
            self.compare(
                "in 60 s",
                trials.to_string(),
                (&found, &mut workload),
                &[(LONG, Rival::Halide(halide))],
            );
        }
    }

    fn judge(mut self) -> ExitCode {
        for comparison @ (what, mean, worst) in [RULES, BRIEF, BRIEF_HALIDE, ADAMS, LONG, RESIZED] {
            for (group, are_last) in [("all but the last six", false), ("the last six", true)] {
                let own = self.ratios.iter().filter(|it| (it.0, it.1) == (comparison, are_last));
                let ratios = Vec::from_iter(own.map(|it| it.2));
                let Some(largest) = largest(&ratios) else { continue };
                let name = format!("{what}, {} of {group}", ratios.len());
                self.board.at_most(&name, Estimate::geometric_mean(&ratios), mean, times);
                worst.inspect(|&worst| {
                    self.board.at_most("the same, at worst", largest, worst, times)
                });
            }
        }
        self.board.finish()
    }
}

fn main() -> ExitCode {
    let (board, peer) = (Scoreboard::from_arguments(), Peer::ahead_of_time());
    peer.inspect(|peer| peer.set_threads(THREADS));
    let mut bench = Bench { board, peer, threads: Threads::new(THREADS), ratios: Vec::new() };
    row("", ["chosen in", "run", "over hand"]);
    let wanted = Vec::from_iter(
        Family::all().filter(|it| bench.board.wants(&format!("{} by rules", it.name))),
    );
    let slowest = wanted.iter().map(|family| bench.by_rules(family)).reduce(f64::max);
    slowest.inspect(|&it| {
        bench.board.at_most("the longest time to choose", Estimate::exact(it), 0.1, show)
    });
    println!();
    row("", ["trials", "run", "ratio", "Halide's", "Adams2019"]);
    Family::all().for_each(|family| bench.by_measuring(&family));
    bench.judge()
}
