//! Saved profiles: reading, merging, and damage.

use serde_json::{Value, json};
use stagelight::report::Options;
use stagelight::{Profile, Settings, Simulation, Span};
use stagelight_tests::simulated::*;

fn recorded(seed: u64, millis: u64) -> Profile {
    let mut settings = Settings::default();
    settings.timeline = true;
    let (simulation, (pipeline, outer, inner)) =
        (Simulation::with(settings, 1, seed), nested("saved"));
    let _current = simulation.profiler().make_current();
    for _ in 0..8 {
        let (span, run) = (Span::start("frame", "app"), pipeline.start());
        span.measure("size", 0.1, "MB");
        run.stage(outer);
        run.allocated(inner, 1000 * millis);
        simulation.advance(ms(millis));
        run.within(inner, || simulation.advance(ms(3 * millis)));
        drop(run);
    }
    simulation.profiler().snapshot()
}

fn json_of(profile: &Profile) -> Vec<u8> {
    let mut json = Vec::new();
    profile.write_json(&mut json).unwrap();
    json
}

fn everything() -> Options {
    Options { details: true, span_sequence: true, per_run: true, ..Options::default() }
}

#[test]
fn a_saved_profile_gives_the_same_report_however_it_was_saved_again() {
    let (profile, folder) = (recorded(1, 5), tempfile::tempdir().unwrap());
    let pretty =
        serde_json::to_string_pretty(&serde_json::from_slice::<Value>(&json_of(&profile)).unwrap())
            .unwrap();
    let marked = format!("\u{feff}{}", pretty.replace('\n', "\r\n"));
    for bytes in [
        json_of(&profile),
        pretty.into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.into(),
    ] {
        std::fs::write(folder.path().join("profile"), bytes).unwrap();
        let loaded = Profile::load(folder.path().join("profile")).unwrap();
        assert_eq!(
            (text(&loaded, &everything()), &loaded),
            (text(&profile, &everything()), &profile)
        );
    }
}

#[test]
fn the_file_has_the_documented_keys() {
    let saved: Value = serde_json::from_slice(&json_of(&recorded(1, 5))).unwrap();
    let shared = "name time_ns cpu_time_ns page_faults num_allocs memory_current memory_peak memory_total active_threads_numerator active_threads_denominator";
    let has = |object: &Value, keys: &str| {
        keys.split(' ').chain(shared.split(' ')).all(|key| object.get(key).is_some())
    };
    assert_eq!(saved["format_version"], 2);
    assert!(has(
        &saved["pipelines"][0],
        "runs samples first_func_id funcs unfinished_runs unfinished_time_ns"
    ));
    assert!(has(
        &saved["pipelines"][0]["funcs"][1],
        "parent thread_time_ns stack_peak time_margin_ns"
    ));
}

#[test]
fn merging_adds_everything_up_and_keeps_each_recording() {
    let parts = [recorded(1, 5), recorded(2, 10), recorded(3, 25)];
    let merged =
        Profile::merge([Profile::merge(parts[..2].to_vec()), Profile::default(), parts[2].clone()]);
    let stats = &merged.pipelines[0];
    assert_eq!(
        (merged.pipelines.len(), stats.runs, stats.time, stats.memory_peak, stats.memory_total),
        (1, 24, ms(1280), 25_000, 320_000)
    );
    assert_eq!(stats.samples, parts.iter().map(|part| part.pipelines[0].samples).sum::<u64>());
    assert_eq!(stats.latency.buckets().map(|(_, runs)| runs).collect::<Vec<_>>(), [7, 7, 7]);
    assert_eq!(
        stats
            .recordings
            .iter()
            .map(|recording| recording.median.as_secs_f64().mul_add(100.0, 0.5) as u64)
            .collect::<Vec<_>>(),
        [2, 4, 10]
    );
    assert!(stats.func("inner").unwrap().time.abs_diff(ms(960)) < ms(50));
    assert_eq!(
        (
            merged.spans.named("frame").unwrap().count,
            merged.spans.timeline.len(),
            merged.spans.tree().len()
        ),
        (24, 72, 1)
    );
    assert_eq!(Profile::from_json(&json_of(&merged)).unwrap(), merged);
}

#[test]
fn a_bad_file_gets_a_message_that_names_the_cause() {
    let json = json_of(&recorded(1, 5));
    let changed = |pointer: &str, value: Value| {
        let mut saved: Value = serde_json::from_slice(&json).unwrap();
        *saved.pointer_mut(pointer).unwrap() = value;
        saved.to_string().into_bytes()
    };
    let cases: [(&[u8], &str); 11] = [
        (b"", "empty or cut short"),
        (&json[..json.len() / 2], "empty or cut short"),
        (b"\x89PNG\r\n", "not a Stagelight profile"),
        (br#"{"traceEvents": []}"#, "not a Stagelight profile (missing field `format_version`"),
        (
            &changed("/format_version", json!(3)),
            "format version 3, and this release reads up to 2; upgrade",
        ),
        (&changed("/pipelines/0/funcs/0/parent", json!(1)), "makes a cycle"),
        (&changed("/pipelines/0/time_ns", json!(1)), "do not add up to the total"),
        (&changed("/pipelines/0/runs", json!(-1)), "damaged: invalid value: integer `-1`"),
        (&changed("/pipelines/0/runs", json!(9)), "histogram"),
        (&changed("/pipelines/0/stages/0/samples/funcs/0/func", json!(99)), "samples"),
        (&changed("/spans/timeline/0/thread", json!(9)), "on a thread that is not listed"),
    ];
    for (bytes, cause) in cases {
        let message = Profile::from_json(bytes).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}
