//! What `docs/tutorial.md` says of its six reports, as far as that does not depend on the machine.

use crate::{command, finish};

const SCALAR: &str = "of its points are computed one at a time";
const INLINED: &str = "are inlined 3 times into blurred";
const RECOMPUTED: &str = "linear: each point is computed 3.0 times";

#[test]
fn each_step_reports_what_the_tutorial_says() {
    let (printed, _) = finish(&mut command(env!("CARGO_BIN_EXE_tutorial_steps")), 0);
    let reports: Vec<_> = printed.split("stagelight report").skip(1).collect();
    // A row of `linear` is four kibibytes.
    let expected: [(&[&str], &[&str]); 6] = [
        (&[SCALAR, INLINED], &["└ linear", "lanes"]),
        (&[INLINED, "8 lanes at a time"], &[SCALAR, "└ linear"]),
        (&["└ linear", "redo", "3.0x\n", RECOMPUTED, "peak 12.0 KiB"], &[SCALAR, INLINED]),
        (&["└ linear", "peak 16.0 KiB"], &[SCALAR, INLINED, RECOMPUTED, "redo"]),
        (
            &["parallel for strip", "in 12 buffers a run", "fn schedule_"],
            &[SCALAR, INLINED, RECOMPUTED, "redo"],
        ),
        (&["6: tuned", "lanes at a time"], &[SCALAR]),
    ];
    assert_eq!(reports.len(), expected.len());
    for (report, (present, absent)) in reports.into_iter().zip(expected) {
        present.iter().for_each(|part| assert!(report.contains(part), "no {part:?} in{report}"));
        absent.iter().for_each(|part| assert!(!report.contains(part), "{part:?} in{report}"));
    }
}
