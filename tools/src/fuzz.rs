//! A fuzz test: it damages a saved profile, and gives whatever the reader accepts to every command.

use std::io::sink;
use std::panic::catch_unwind;

use fastrand::Rng;
use serde_json::{Value, json};
use stagelight::Profile;
use stagelight::report::Options;

use crate::{diff, export, html, roofline};

const ORIGINALS: [&[u8]; 2] = [
    include_bytes!("../tests/fixtures/version-1.json"),
    include_bytes!("../tests/fixtures/version-2.json"),
];

const CLEAR_SCREEN: &str = "\u{1b}[2J";

/// Changes one value somewhere inside `value`, or shortens one list.
fn mutate(value: &mut Value, rng: &mut Rng) {
    match value {
        Value::Object(map) if rng.u8(..20) > 0 && !map.is_empty() => {
            let key = if map.contains_key("pipelines") && rng.bool() {
                "pipelines".into()
            } else {
                map.keys().nth(rng.usize(..map.len())).unwrap().clone()
            };
            mutate(&mut map[&key], rng);
        }
        Value::Array(items) if rng.u8(..10) > 0 && !items.is_empty() => {
            let place = rng.usize(..items.len());
            mutate(&mut items[place], rng);
        }
        Value::Array(items) => items.truncate(rng.usize(..=items.len())),
        _ => {
            let odd = json!([0, 1, u64::MAX, u64::MAX / 3, 1e308, 1e-320, null, CLEAR_SCREEN]);
            *value = rng.choice(odd.as_array().unwrap()).unwrap().clone();
        }
    }
}

fn use_in_every_way(profile: &Profile, original: &Profile) {
    assert!(profile.spans.tree().len() <= profile.spans.timeline.len());
    let mut text = Vec::new();
    let everything =
        Options { details: true, span_sequence: true, per_run: true, ..Options::default() };
    profile.write_text(&mut text, &everything).unwrap();
    html::write(profile, None, &mut text).unwrap();
    let roofline = roofline::text(profile, None, &everything).unwrap();
    assert!(!roofline.contains(CLEAR_SCREEN));
    export::chrome::write(profile, &mut text).unwrap();
    export::folded::write(profile, &mut text).unwrap();
    export::pprof::write(profile, &mut sink()).unwrap();
    for (old, new) in [(original, profile), (profile, original)] {
        // With its name changed, a pipeline has nothing to be compared with.
        if let Ok((comparison, _)) = diff::render(old, new, Some(0.05)) {
            // The comparison has styles of its own, so look only for the sequence from the file.
            assert!(!comparison.contains(CLEAR_SCREEN));
        }
    }
    assert!(!text.contains(&0x1b), "a file can send commands to the terminal");
}

#[test]
fn no_change_to_a_file_makes_any_command_panic() {
    let originals = ORIGINALS.map(|json| Profile::from_json(json).unwrap());
    let files: [Value; 2] = ORIGINALS.map(|json| serde_json::from_slice(json).unwrap());
    let is_accepted = |seed: u64| {
        let original = &originals[seed as usize % 2];
        let mut saved = files[seed as usize % 2].clone();
        let rng = &mut Rng::with_seed(seed);
        (0..rng.u8(1..4)).for_each(|_| mutate(&mut saved, rng));
        let Ok(profile) = Profile::from_json(saved.to_string().as_bytes()) else { return false };
        use_in_every_way(&profile, original);
        use_in_every_way(&Profile::merge([profile.clone(), profile]), original);
        true
    };
    let cases = std::env::var("STAGELIGHT_FUZZ_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let accepted = (0..cases).filter(|&seed| {
        catch_unwind(|| is_accepted(seed)).unwrap_or_else(|_| panic!("the seed was {seed}"))
    });
    assert!(
        accepted.count() as u64 > cases / 10,
        "too few cases get past the reader to test what follows"
    );
}
