//! Folded stacks: one line for each func, with its wall time in nanoseconds.

use std::io::{self, Write};

use stagelight::Profile;
use stagelight::internal::plain_text;

use super::{ancestry, timed_funcs};

/// The format has no escapes: a semicolon becomes one that looks the same.
fn frame(name: &str) -> String {
    plain_text(name).replace(';', "\u{ff1b}")
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    for pipeline in &profile.pipelines {
        let names: Vec<String> = pipeline.funcs.iter().map(|func| frame(&func.name)).collect();
        for (index, func) in timed_funcs(pipeline).filter(|(_, func)| !func.time.is_zero()) {
            let mut stack: Vec<&str> =
                ancestry(pipeline, index).map(|func| &*names[func]).collect();
            stack.reverse();
            writeln!(
                out,
                "{};{} {}",
                frame(&pipeline.name),
                stack.join(";"),
                func.time.as_nanos()
            )?;
        }
    }
    Ok(())
}
