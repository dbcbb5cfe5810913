//! Prints a pipeline's lowered loops and machine code: `cargo run -p stagelight-pipelines --example disassemble blur`.

use stagelight_jit::Target;
use stagelight_pipelines::{App, Tuning};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let app =
        std::env::args().nth(1).and_then(|name| App::named(&name)).ok_or("name a pipeline")?;
    let definition = app.define(Tuning::Tuned);
    let (pipeline, outputs) = (&definition.pipeline, [definition.output]);
    pipeline.lowering(&outputs)?.last().inspect(|(_, loops)| println!("{loops}"));
    for function in pipeline.machine_code(&outputs, Target::Host)? {
        println!("{}:\n{}", function.name, function.assembly);
    }
    Ok(())
}
