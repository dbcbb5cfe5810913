//! `--help`.

use crate::Folder;

#[test]
fn every_command_has_an_example_of_itself() {
    let folder = Folder::new();
    let overview = folder.print(&["--help"]);
    let listed = overview.lines().skip_while(|&line| line != "Commands:").skip(1);
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names: Vec<_> = names.filter(|&name| name != "help").collect();
    assert_eq!(names, ["list", "run", "tune", "record", "report", "diff", "merge"]);
    assert!(overview.contains("Examples:") && overview.contains("Exit status:"), "{overview}");
    for name in names {
        let help = folder.print(&[name, "--help"]);
        let examples = help.split_once("\nExample").map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("\n  stagelight {name}")), "{help}");
    }
}
