//! The C library, through the system's compiler.

use std::path::{Path, PathBuf};

use crate::{command, finish};

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Builds the library, and returns the path that Cargo gives for its file with this extension.
fn library(extension: &str) -> PathBuf {
    let mut cargo = command(env!("CARGO"));
    cargo.args(["build", "--package", "stagelight", "--message-format", "json"]);
    let (messages, _) = finish(cargo.current_dir(repository()), 0);
    let messages =
        messages.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let files =
        messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    let mut paths = files.map(|file| PathBuf::from(file.as_str().unwrap()));
    paths.find(|path| path.ends_with(format!("libstagelight.{extension}"))).unwrap()
}

/// Compiles and runs a program, under Valgrind if `STAGELIGHT_VALGRIND` is set.
fn run(
    source: &str,
    language: &[&str],
    library: Option<PathBuf>,
    argument: &Path,
) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let (program, mut compiler) = (folder.path().join("program"), command(language[0]));
    compiler
        .args(&language[1..])
        .args(["-O1", "-Wall", "-Wextra", "-Werror", "-pedantic", "-I"])
        .arg(repository().join("runtime/include"));
    finish(
        compiler
            .arg(repository().join(source))
            .args(["-x", "none"])
            .args(library)
            .args(["-pthread", "-lm", "-ldl", "-o"])
            .arg(&program),
        0,
    );
    let mut runner = command("env");
    if std::env::var_os("STAGELIGHT_VALGRIND").is_some() {
        let leaks = if source.contains("reload") { "--leak-check=no" } else { "--leak-check=full" };
        runner.args([
            "valgrind",
            "-q",
            "--fair-sched=yes",
            "--error-exitcode=9",
            leaks,
            "--show-leak-kinds=definite",
            "--errors-for-leak-kinds=definite",
        ]);
    }
    finish(runner.arg(program).arg(argument).current_dir(&folder).env("STAGELIGHT", "1"), 0)
}

const C99: &[&str] = &["cc", "-std=c99", "-D_POSIX_C_SOURCE=200809L"];

#[test]
fn the_header_is_up_to_date() {
    let (runtime, mut header) = (repository().join("runtime"), Vec::new());
    let config = cbindgen::Config::from_file(runtime.join("cbindgen.toml")).unwrap();
    cbindgen::Builder::new()
        .with_config(config)
        .with_src(runtime.join("src/capi/mod.rs"))
        .generate()
        .unwrap()
        .write(&mut header);
    if std::env::var_os("INSTA_UPDATE").is_some_and(|mode| mode == "always") {
        std::fs::write(runtime.join("include/stagelight.h"), &header).unwrap();
    }
    assert!(
        std::fs::read(runtime.join("include/stagelight.h")).unwrap() == header,
        "run this test with INSTA_UPDATE=always"
    );
}

#[test]
fn the_pthreads_example_reports_with_either_library() {
    for extension in ["a", "so"] {
        let (printed, report) =
            run("runtime/examples/pthreads.c", C99, Some(library(extension)), Path::new(""));
        assert_eq!(printed, "smooth: 50 runs, peak 2097152 bytes\n");
        assert!(
            ["in 50 runs", "└ square", "4.00 KiB stack", "(freeing)"]
                .iter()
                .all(|part| report.contains(part)),
            "{report}"
        );
    }
}

#[test]
fn the_whole_interface_works_and_refuses_bad_arguments_in_c_and_cpp() {
    for language in [C99, &["c++", "-std=c++11", "-x", "c++"]] {
        run("tests/tests/process/c/interface.c", language, Some(library("so")), Path::new(""));
    }
}

#[test]
fn the_library_can_be_loaded_shut_down_and_unloaded_a_hundred_times() {
    let (_, reports) = run("tests/tests/process/c/reload.c", C99, None, &library("so"));
    assert_eq!(reports.matches("stagelight report").count(), 200);
}
