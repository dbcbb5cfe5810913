//! How often `diff --fail-above 5` is wrong, with five recordings a side.

use std::path::Path;
use std::process::{Command, ExitCode, Output};

use stagelight_benches::scoreboard::Scoreboard;
use stagelight_benches::timing::Estimate;
use stagelight_jit::{Buffer, Pipeline, Var, sum};

/// In a child process, the work that `suspect` does. The other func does 60.
const WORK: &str = "STAGELIGHT_BENCH_WORK";
const COMPARISONS: u32 = 100;

fn program(work: i32) {
    let [x, y] = Var::named(["x", "y"]);
    let mut p = Pipeline::new("guarded");
    let work = p.param("work", work);
    let [suspect_steps, other_steps] = [p.rdom([(0, work)]), p.rdom([(0, 60)])];
    let suspect = p.func(
        "suspect",
        [x, y],
        sum(suspect_steps, (x + y + suspect_steps.x()).cast::<f32>().sqrt()),
    );
    let output = p.func(
        "other",
        [x, y],
        suspect.at((x, y)) + sum(other_steps, (x + y + other_steps.x()).cast::<f32>().sqrt()),
    );
    p.schedule(output).parallel(y).vectorize(x, 8);
    p.schedule(suspect).compute_at(output, y).vectorize(x, 8);
    let compiled = p.compile(&[output]).unwrap();
    let mut result = Buffer::<f32>::new(&[512, 128]);
    (0..50).for_each(|_| compiled.call().output(output, &mut result).run().unwrap());
}

fn stagelight(folder: &Path, arguments: &[&str], work: i32) -> Output {
    Command::new(env!("CARGO_BIN_EXE_stagelight"))
        .current_dir(folder)
        .args(arguments)
        .env(WORK, work.to_string())
        .output()
        .unwrap()
}

fn main() -> ExitCode {
    if let Ok(work) = std::env::var(WORK) {
        program(work.parse().unwrap());
        return ExitCode::SUCCESS;
    }
    let mut board = Scoreboard::from_arguments();
    let folder = tempfile::tempdir().unwrap();
    let this = std::env::current_exe().unwrap();
    let mut false_alarms = 0;
    let mut caught = 0;
    for _ in 0..COMPARISONS {
        for (name, work) in [("old", 40), ("same", 40), ("slower", 55)] {
            let five_times = [
                "record",
                "-o",
                name,
                "--",
                "sh",
                "-c",
                "for i in 1 2 3 4 5; do \"$0\"; done",
                this.to_str().unwrap(),
            ];
            assert!(stagelight(folder.path(), &five_times, work).status.success());
        }
        let [same, slower] = ["same", "slower"]
            .map(|new| stagelight(folder.path(), &["diff", "old", new, "--fail-above", "5"], 0));
        false_alarms += u32::from(!same.status.success());
        caught += u32::from(
            slower.status.code() == Some(1)
                && String::from_utf8_lossy(&slower.stdout).contains("most of all in suspect"),
        );
    }
    let whole = |count: f64| format!("{count} of {COMPARISONS}");
    board.at_most("an unchanged program fails", Estimate::exact(false_alarms.into()), 5.0, whole);
    board.at_least(
        "15% more work is caught, and its func named",
        Estimate::exact(caught.into()),
        95.0,
        whole,
    );
    board.finish()
}
