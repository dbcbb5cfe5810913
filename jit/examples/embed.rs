//! `STAGELIGHT=1 cargo run --release --example embed` reports at exit. Nothing here asks for it.

use stagelight_jit::{Buffer, Error, Pipeline, Var};

fn main() -> Result<(), Error> {
    let [x, y] = Var::named(["x", "y"]);
    let mut p = Pipeline::new("edges");
    let input = p.input::<f32>("input", 2);
    let edged = p.clamp_edges(input);
    let light = p.func("light", [x, y], edged.at((x, y)).sqrt());
    let edges = p.func("edges", [x, y], light.at((x + 1, y)).absd(light.at((x - 1, y))));
    p.schedule(edges).parallel(y).vectorize(x, 8);
    p.schedule(light).compute_at(edges, y).vectorize(x, 8);
    let compiled = p.compile(&[edges])?;

    let picture = Buffer::from_fn(&[1920, 1080], |at| (at[0] ^ at[1]) as f32);
    let mut result = Buffer::<f32>::new(&[1920, 1080]);
    for _ in 0..500 {
        compiled.call().input(input, &picture).output(edges, &mut result).run()?;
    }
    Ok(())
}
