//! Exits, forks, signals and failing files.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use stagelight::Profile;
use stagelight::report::Options;
use stagelight_tests::simulated::text;

use crate::{command, finish};

fn host(scenario: &str) -> Command {
    let mut command = command(env!("CARGO_BIN_EXE_host"));
    command.arg(scenario).env("STAGELIGHT", "1");
    command
}

/// Kills a process that would never end, even if the test panics.
struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn on_means_one_sampler_thread() {
    assert_eq!(finish(&mut host("return"), 0).0, "sampler threads: 1\n");
}

#[test]
fn off_means_no_thread_and_no_output() {
    assert_eq!(
        finish(host("return").env_remove("STAGELIGHT"), 0),
        ("sampler threads: 0\n".into(), String::new())
    );
    let (_, message) = finish(host("return").env("STAGELIGHT", "sure"), 0);
    assert_eq!(
        message,
        "stagelight: STAGELIGHT=\"sure\" is ignored: use 1, on, true or yes; or 0, off, false or no\n"
    );
}

#[test]
fn every_way_out_gives_one_report_and_the_programs_own_status() {
    for (scenario, status) in [
        ("return", 0),
        ("exit", 3),
        ("panic", 101),
        ("exit in an extern stage", 4),
        ("exit during a run", 0),
        ("shutdown twice", 0),
    ] {
        let (_, report) = finish(&mut host(scenario), status);
        assert_eq!(
            (report.matches("stagelight report").count(), report.matches("in 3 runs").count()),
            (1, 1),
            "{scenario}: {report}"
        );
        assert!(
            !report.contains('\u{1b}')
                && report.lines().filter(|line| line.starts_with("  ")).all(|line| line
                    .chars()
                    .count()
                    <= 100
                    || scenario == "panic")
        );
    }
}

#[test]
fn a_run_that_exit_cuts_short_is_reported_and_saved_as_unfinished() {
    for (scenario, status) in [("exit in an extern stage", 4), ("exit during a run", 0)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let (_, report) = finish(host(scenario).env("STAGELIGHT_OUT", file.path()), status);
        assert!(report.contains("unfinished  1 unfinished run ("), "{report}");
        let profile = Profile::load(file.path()).unwrap();
        let stats = profile.pipeline("unfinished").unwrap();
        assert!(stats.unfinished_runs == 1 && stats.funcs[0].unfinished_time > Duration::ZERO);
    }
}

#[test]
fn the_report_at_exit_equals_the_one_made_from_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = host("return");
    command.current_dir(&folder).env_remove("STAGELIGHT").envs([
        ("STAGELIGHT_OUT", "p%p.json"),
        ("STAGELIGHT_REPORT", "report.txt"),
        ("STAGELIGHT_SORT", " Name"),
    ]);
    let child = command
        .env("STAGELIGHT_SPANS", "on")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let saved = folder.path().join(format!("p{}.json", child.id()));
    assert!(child.wait_with_output().unwrap().stderr.is_empty());
    let options = Options { sort: stagelight::report::Sort::Name, ..Options::default() };
    assert_eq!(
        std::fs::read_to_string(folder.path().join("report.txt")).unwrap(),
        text(&Profile::load(saved).unwrap(), &options)
    );
}

#[test]
fn a_forked_child_reports_only_its_own_runs_and_leaves_the_parents_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let run = |scenario| {
        finish(host(scenario).current_dir(&folder).env("STAGELIGHT_OUT", "profile.json"), 0).1
    };
    assert_eq!(run("fork and exit").matches("stagelight report").count(), 1);
    let reports = run("fork and run");
    assert_eq!(
        ["stagelight report", "in 2 runs", "in 3 runs"].map(|part| reports.matches(part).count()),
        [2, 1, 1],
        "{reports}"
    );
    let saved = folder.path().read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut runs: Vec<_> = saved
        .map(|path| {
            (path.ends_with("profile.json"), Profile::load(path).unwrap().pipelines[0].runs)
        })
        .collect();
    runs.sort_unstable();
    assert_eq!(runs, [(false, 2), (true, 3)]);
}

macro_rules! self_checking {
    ($($test:ident: $scenario:literal,)*) => {$(
        #[test]
        fn $test() {
            finish(&mut host($scenario), 0);
        }
    )*};
}

self_checking! {
    signals_timers_and_blocking_calls_are_untouched: "signals",
    short_lived_threads_are_all_counted_and_hold_no_memory: "short-lived threads",
    blocking_and_page_faults_are_seen: "causes",
    the_sampler_parks_and_wakes_again: "parks",
    ten_million_runs_are_counted_in_flat_memory: "ten million runs",
    memory_levels_off_over_100_000_pipelines: "many queries",
    memory_and_mappings_level_off_over_10_000_compilations: "many pipelines",
    code_links_across_many_gigabytes: "far apart",
    a_fork_during_the_first_run_leaves_the_child_able_to_profile: "fork during the first run",
    a_failed_allocation_in_a_parallel_loop_leaves_the_next_run_right: "no memory",
}

#[test]
fn what_is_past_the_limits_is_refused_under_a_cap_on_memory_and_time() {
    let folder = tempfile::tempdir().unwrap();
    finish(host("past the limits").current_dir(&folder), 0);
}

#[test]
fn a_closed_or_broken_stderr_changes_nothing() {
    finish(&mut host("closed stderr"), 0);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    finish(host("default sigpipe").stderr(writer), 0);
}

#[test]
fn a_file_that_cannot_be_written_gets_one_message_and_keeps_its_old_contents() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("old.json"), "old").unwrap();
    for (scenario, path, cause) in [
        ("return", "missing/new.json", "No such file"),
        ("full disk", "old.json", "too large"),
        ("return", "/dev/full", "No space"),
    ] {
        let (_, message) = finish(
            host(scenario)
                .current_dir(&folder)
                .envs([("STAGELIGHT_OUT", path), ("STAGELIGHT_REPORT", "off")]),
            0,
        );
        assert!(
            message.lines().count() == 1
                && ["cannot save the profile", path, cause]
                    .iter()
                    .all(|part| message.contains(part)),
            "{message}"
        );
    }
    assert_eq!(
        (
            std::fs::read_to_string(folder.path().join("old.json")).unwrap(),
            folder.path().read_dir().unwrap().count()
        ),
        ("old".into(), 1)
    );
}

#[test]
fn a_killed_process_leaves_a_valid_file_that_it_kept_fresh() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.json");
    let child = KillOnDrop(host("for ever").env("STAGELIGHT_OUT", &path).spawn().unwrap());
    let runs = || path.exists().then(|| Profile::load(&path).unwrap().pipelines[0].runs);
    let mut polls =
        (0..1200).filter_map(|_| (std::thread::sleep(Duration::from_millis(50)), runs()).1);
    let later = polls.next().and_then(|first| polls.find(|&later| later > first));
    drop(child);
    assert!(later.is_some() && runs() >= later);
}

#[test]
fn the_perf_map_names_compiled_code_on_request() {
    let map_of = |variable: &str, value: &str| {
        let mut child = host("return")
            .env_remove("PERF_BUILDID_DIR")
            .envs([("STAGELIGHT", "0"), (variable, value)])
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let path = format!("/tmp/perf-{}.map", child.id());
        child.wait().unwrap();
        std::fs::read_to_string(&path)
            .inspect(|_| std::fs::remove_file(&path).unwrap())
            .unwrap_or_default()
    };
    // `perf record` sets the second.
    for variable in ["STAGELIGHT_PERF_MAP", "PERF_BUILDID_DIR"] {
        assert_eq!(
            map_of(variable, "1")
                .lines()
                .map(|line| line.splitn(3, ' ').nth(2).unwrap())
                .collect::<Vec<_>>(),
            ["hosted", "hosted: output.y"]
        );
    }
    assert!(!map_of("STAGELIGHT_PERF_MAP", "0").contains("hosted"));
}

#[test]
fn a_jit_on_raw_cranelift_is_profiled() {
    let (_, report) =
        finish(command(env!("CARGO_BIN_EXE_raw_cranelift")).env("STAGELIGHT", "1"), 0);
    assert!(
        ["collatz", "in 200 runs", "└ step"].iter().all(|part| report.contains(part)),
        "{report}"
    );
    assert_eq!(finish(&mut command(env!("CARGO_BIN_EXE_raw_cranelift")), 0).1, "");
}

#[test]
fn a_short_soak_ends_with_exact_counts() {
    finish(command(env!("CARGO_BIN_EXE_soak")).arg("2"), 0);
}
