//! Prints a pipeline's lowered loops, its low-level IR and its machine code:
//! `cargo run --example disassemble blur`, with a target such as `avx2` after the name if wanted.

use stagelight_jit::Target;
use stagelight_pipelines::{App, Tuning};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let app = arguments.next().and_then(|name| App::named(&name)).ok_or("name a pipeline")?;
    let target = match arguments.next() {
        Some(name) => Target::runnable()
            .find(|target| target.to_string() == name)
            .ok_or("no such target runs here")?,
        None => Target::Host,
    };
    let definition = app.define_for(Tuning::Tuned, target);
    let pipeline = &definition.pipeline;
    let outputs = [definition.output];
    if target.resolve() == Target::Host.resolve() {
        pipeline.lowering(&outputs)?.last().inspect(|(_, loops)| println!("{loops}"));
    }
    println!("{}", pipeline.low_level_ir(&outputs, target)?);
    for function in pipeline.machine_code(&outputs, target)? {
        println!("{}:\n{}", function.name, function.assembly);
    }
    Ok(())
}
