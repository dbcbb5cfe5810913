//! `report --roofline`. The verdicts themselves are tested beside their rule.

use serde_json::Value;

use crate::{BINARY, Folder, VERSION_1};

#[test]
fn ceilings_are_applied_only_to_a_profile_from_such_a_machine() {
    let folder = Folder::new();
    folder.print(&["record", "-o", "here.json", "--", BINARY, "run", "blur", "--size", "256x256"]);
    let here = folder.print(&["report", "here.json", "--roofline"]);
    assert!(here.contains("ceilings for one core") && here.contains("limited by"), "{here}");
    let page = folder.print(&["report", "here.json", "--roofline", "--format", "html"]);
    assert!(page.contains("\"peak\":"));

    let saved: Value =
        serde_json::from_slice(&std::fs::read(folder.path("here.json")).unwrap()).unwrap();
    for (name, pointer) in [("name.json", "/machines/0/cpu"), ("design.json", "/processors/0")] {
        let mut changed = saved.clone();
        *changed.pointer_mut(pointer).unwrap() = "another".into();
        std::fs::write(folder.path(name), changed.to_string()).unwrap();
    }
    folder.print(&["merge", "here.json", VERSION_1, "-o", "mixed.json"]);
    for file in ["name.json", "design.json", "mixed.json", VERSION_1] {
        let report = folder.print(&["report", file, "--roofline"]);
        assert!(
            report.contains("there are no ceilings") && !report.contains("for one core"),
            "{report}"
        );
    }
    folder
        .refuses(&["report", "here.json", "--roofline", "--format", "folded"], "for text or HTML");
}
