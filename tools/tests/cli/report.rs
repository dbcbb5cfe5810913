//! `report`.

use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::Value;
use stagelight::Profile;

use crate::made_up::made_up;
use crate::{Folder, VERSION_1, VERSION_2};

fn data_of(page: &str) -> Value {
    serde_json::from_str(
        page.split_once("application/json\">").unwrap().1.split_once("</script>").unwrap().0,
    )
    .unwrap()
}

#[test]
fn every_format_of_a_version_1_file() {
    let report = |more: &[&str]| Folder::new().print(&[&["report", VERSION_1], more].concat());
    assert_snapshot!("text", report(&[]));
    assert_snapshot!(
        "text_sorted_with_details_and_spans",
        report(&["--sort", "Time", "--top", "2", "--details", "--spans", "--pipeline", " COMPOSE"])
    );
    assert_snapshot!("folded", report(&["--format", "folded"]));
    assert_snapshot!("chrome", report(&["--format", "chrome"]));
    assert_snapshot!("html", format!("{:#}", data_of(&report(&["--format", "HTML"]))));
}

#[test]
fn a_version_2_file() {
    let report = |more: &[&str]| Folder::new().print(&[&["report", VERSION_2], more].concat());
    assert_snapshot!("text_of_version_2", report(&[]));
    assert_snapshot!("folded_of_version_2", report(&["--format", "folded"]));
}

#[test]
fn what_a_version_1_file_did_not_measure_stays_unknown_in_a_merge() {
    let new = made_up(["compose", "sharpen"], 11_000, 1);
    assert!(new.pipelines[0].causes.cpu_time.is_some());
    let merged = Profile::merge([Profile::load(VERSION_1).unwrap(), new]);
    let [stats] = &merged.pipelines[..] else { panic!("{} pipelines", merged.pipelines.len()) };
    assert_eq!((stats.runs, stats.causes.cpu_time, stats.causes.page_faults), (16, None, None));
    assert_eq!(stats.culprit(&stats.slowest_runs[0]).unwrap().0.name, "decode");
}

#[test]
fn the_format_follows_the_outputs_name() {
    let folder = Folder::new();
    for (name, start) in [
        ("r.HTML", &b"<!doctype html>"[..]),
        ("r.pb.gz", b"\x1f\x8b"),
        ("r.json", b"{\"displayTimeUnit\""),
        ("r.folded", b"compose;"),
        ("r.txt", b"stagelight report"),
    ] {
        assert_eq!(folder.print(&["report", VERSION_1, "-o", name]), "");
        assert!(std::fs::read(folder.path(name)).unwrap().starts_with(start), "{name}");
    }
}

#[test]
fn any_name_stays_text_in_every_format() {
    let (folder, long) = (Folder::new(), "long".repeat(1250));
    for name in [
        "\"quoted\\\" 'too'",
        "two\nlines\r",
        "\u{1b}[31mred\u{9b}\u{202e}",
        "a;b c",
        "</script><!--<b>",
        "漢字かな",
        "blend",
        &long,
    ] {
        let profile = made_up([name, name], 11_000, 1);
        profile.save(folder.path("p.json")).unwrap();
        assert_eq!(Profile::load(folder.path("p.json")).unwrap().pipelines[0].funcs[2].name, name);
        let report = |more: &[&str]| folder.print(&[&["report", "p.json"], more].concat());

        let texts = [
            report(&["--details", "--spans"]),
            report(&["--format", "folded"]),
            folder.print(&["diff", "p.json", "p.json"]),
        ];
        assert!(
            texts.iter().all(|text| !text.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}'])),
            "{name}"
        );
        let rows = texts[0]
            .lines()
            .filter(|line| {
                ["  decode", "  blend", "  └"].iter().any(|start| line.starts_with(start))
            })
            .take(3);
        let share_columns: Vec<_> = rows
            .map(|line| unicode_width::UnicodeWidthStr::width(line.split_once('%').unwrap().0))
            .collect();
        assert_eq!(share_columns, [share_columns[0]; 3], "{}", texts[0]);
        assert_eq!(
            texts[1].lines().map(|line| line.matches(';').count()).collect::<Vec<_>>(),
            [1, 1, 2, 1]
        );

        let trace: Value = serde_json::from_str(&report(&["--format", "chrome"])).unwrap();
        assert!(
            trace["traceEvents"]
                .as_array()
                .unwrap()
                .iter()
                .any(|event| event["name"] == name && event["cat"] == "func")
        );
        let page = report(&["--format", "html"]);
        assert_eq!((page.matches("</script>").count(), page.matches("<!--").count()), (2, 0));
        assert_eq!(
            data_of(&page)["pipelines"][0]["funcs"][2]["name"],
            *stagelight::internal::plain_text(name)
        );
    }
}

#[test]
fn colour_is_for_terminals_and_a_closed_pipe_is_no_error() {
    let folder = Folder::new();
    let has_colour = |variables: &[(&str, &str)]| {
        folder
            .command(&["report", VERSION_1])
            .envs(variables.iter().copied())
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert_eq!(
        [&[][..], &[("CLICOLOR_FORCE", "1")], &[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]]
            .map(has_colour),
        [false, true, false]
    );
    for arguments in [
        &["list"][..],
        &["report", VERSION_1],
        &["report", VERSION_1, "--format", "chrome"],
        &["report", VERSION_1, "-o", "/dev/stdout"],
        &["diff", VERSION_1, VERSION_1],
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output =
            folder.command(arguments).stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}");
    }
}

#[test]
fn a_failed_command_names_the_cause_and_leaves_the_output_alone() {
    let folder = Folder::new();
    std::fs::write(folder.path("out"), "kept").unwrap();
    std::fs::write(folder.path("cut.json"), "{\"format_version\": 1, \"pipe").unwrap();
    std::fs::File::create(folder.path("huge.json")).unwrap().set_len(3 << 30).unwrap();
    folder.refuses(
        &["report", "cut.json", "-o", "out"],
        "cannot read cut.json: it is empty or cut short",
    );
    folder.refuses(&["report", "huge.json", "-o", "out"], "larger than the limit of 2 GiB");
    folder.refuses(&["merge", VERSION_1, "missing.json", "-o", "out"], "cannot read missing.json");
    folder.refuses(
        &["report", VERSION_1, "--pipeline", "other", "-o", "out"],
        "the profile has [\"compose\"]",
    );
    folder.refuses(&["report", "out", "-o", "./out"], "would replace the profile");
    folder.refuses(&["reprot"], "'report'");
    assert_eq!(std::fs::read_to_string(folder.path("out")).unwrap(), "kept");
}

#[test]
fn per_run_repeats_the_spans_for_each_run() {
    let folder = Folder::new();
    let headings = |more: &[&str]| {
        let text = folder.print(&[&["report", VERSION_1], more].concat());
        let runs = text.lines().filter(|line| line.starts_with("run ")).count();
        let tables = text.lines().filter(|line| line.trim_start().starts_with("span ")).count();
        (runs, tables)
    };
    assert_eq!([headings(&[]), headings(&["--per-run"])], [(0, 1), (8, 9)]);
}

#[test]
fn the_order_comes_from_the_environment_and_a_bad_one_gets_a_message() {
    let folder = Folder::new();
    let sorted = |key| {
        let output =
            folder.command(&["report", VERSION_1]).env("STAGELIGHT_SORT", key).output().unwrap();
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
    };
    assert_eq!(sorted("name"), [&folder.print(&["report", VERSION_1, "--sort", "name"]), ""]);
    assert_eq!(
        sorted("size"),
        [
            &folder.print(&["report", VERSION_1]),
            "stagelight: STAGELIGHT_SORT=\"size\" is ignored: use tree, time or name\n"
        ]
    );
}
