//! Folded stacks: one line for each func, with its wall time in nanoseconds.

use std::io::{self, Write};

use stagelight::Profile;
use stagelight::internal::plain_text;

use super::{ancestry, timed_funcs};
use crate::labels::labelled;

/// Spells a name so that flame graph tools read it as one frame. The format has no escapes, so a
/// character that would be misread is replaced: a semicolon by `；`, and a space by `␣`.
fn frame(name: &str) -> String {
    let name = plain_text(name).replace(';', "；");
    // A no-break space would not do, because Unicode-aware readers take it for white space too.
    if has_misread_spaces(&name) { name.replace(char::is_whitespace, "␣") } else { name }
}

/// `flamegraph.pl` and inferno take a number after a space at the end of a stack for the first count of
/// a differential graph. Inferno also trims each stack, and skips a line that starts with `# `.
fn has_misread_spaces(name: &str) -> bool {
    let before_number = name.trim_end_matches(|c: char| c.is_numeric() || c == '.');
    before_number.ends_with(char::is_whitespace)
        || name.starts_with(char::is_whitespace)
        || name.starts_with("# ")
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    for (label, pipeline) in labelled(&profile.pipelines) {
        let root = frame(&label);
        let names: Vec<String> = pipeline.funcs.iter().map(|func| frame(&func.name)).collect();
        for (index, func) in timed_funcs(pipeline).filter(|(_, func)| !func.time.is_zero()) {
            let mut stack: Vec<&str> =
                ancestry(pipeline, index).map(|func| &*names[func]).collect();
            stack.reverse();
            writeln!(out, "{root};{} {}", stack.join(";"), func.time.as_nanos())?;
        }
    }
    Ok(())
}
