//! `tune`, and `run --schedule`.

use crate::Folder;

fn checksum(folder: &Folder, schedule: &str) -> serde_json::Value {
    let output = folder
        .command(&[
            "run",
            "unsharp",
            "--size",
            "70x50",
            "--runs",
            "1",
            "--json",
            "--schedule",
            schedule,
        ])
        .output()
        .unwrap();
    serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["checksum"].take()
}

#[test]
fn a_tuned_schedule_is_printed_saved_and_run() {
    let folder = Folder::new();
    let output = folder
        .command(&["tune", "unsharp", "--size", "64x64", "--seconds", "3", "-o", "found.json"])
        .output()
        .unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && printed.starts_with("A run took"), "{printed}");
    assert!(
        printed.contains("fn schedule_unsharp(") && output.stderr.ends_with(b"saved found.json\n")
    );
    let expected = checksum(&folder, "naive");
    assert!(
        expected.is_string()
            && ["found.json", "AUTO"].iter().all(|it| checksum(&folder, it) == expected)
    );

    let refusal = |arguments: &[&str]| {
        let output = folder.command(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(
        refusal(&["run", "blur", "--size", "9x9", "--schedule", "found.json"])
            .contains("another algorithm")
    );
    assert!(
        refusal(&["run", "blur", "--schedule", "tunde"]).contains("naive, tuned, auto, or a file")
    );
    assert!(refusal(&["tune", "blur", "-o", "no/folder.json"]).contains("no/folder.json"));
}
