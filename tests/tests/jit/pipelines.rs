//! The ten pipelines, against the interpreter and against plain Rust.

use stagelight_jit::{Compiled, Target};
use stagelight_pipelines::{APPS, Buffers, Data, Definition, Tuning, test_card};

use crate::references::reference;

fn output(definition: &Definition, compiled: &Compiled, mut buffers: Buffers) -> Data {
    definition.call(compiled, &mut buffers).run().unwrap();
    buffers.output
}

fn bits(data: &Data) -> Vec<u32> {
    data.values().map(f32::to_bits).collect()
}

#[test]
fn both_schedules_equal_the_interpreter_at_odd_sizes_on_every_target_that_runs() {
    for app in APPS {
        let builds = Target::runnable()
            .map(|target| (Tuning::Tuned, target))
            .chain([(Tuning::Naive, Target::Host)])
            .map(|(tuning, target)| {
                let definition = app.define_for(tuning, target);
                let compiled =
                    definition.pipeline.compile_for(&[definition.output], target).unwrap();
                (definition, compiled)
            });
        let builds: Vec<_> = builds.collect();
        let (naive, compiled) = builds.last().unwrap();
        // The interpreter is too slow for the larger sizes of these, where naive code stands in for it.
        let interpreted = match app.name {
            "local_laplacian" | "stencil_chain" => 1,
            "conv_layer" => 2,
            _ => 4,
        };
        let sizes = [
            [1, 1],
            [3, 1],
            [2, 7],
            [67, 19],
            if app.name == "conv_layer" { [5, 3] } else { [203, 331] },
        ];
        for (place, [width, height]) in sizes.into_iter().enumerate() {
            let buffers = app.buffers(&test_card(width, height));
            let oracle = if place < interpreted {
                &naive.pipeline.interpreter(&[naive.output]).unwrap()
            } else {
                compiled
            };
            let expected = bits(&output(naive, oracle, buffers.clone()));
            for (definition, compiled) in &builds {
                assert!(
                    bits(&output(definition, compiled, buffers.clone())) == expected,
                    "{} at {width}x{height}",
                    app.name
                );
            }
        }
    }
}

#[test]
fn each_equals_an_independent_version_in_plain_rust() {
    for app in APPS {
        let (definition, size) =
            (app.define(Tuning::Tuned), if app.name == "conv_layer" { [5, 4] } else { [83, 50] });
        let buffers = app.buffers(&test_card(size[0], size[1]));
        let (expected, tolerance) =
            reference(app.name, &buffers.inputs, size.map(|side| side as i32));
        let actual: Vec<f32> = output(
            &definition,
            &definition.pipeline.compile(&[definition.output]).unwrap(),
            buffers,
        )
        .values()
        .collect();
        assert_eq!(actual.len(), expected.len());
        let worst = actual
            .iter()
            .zip(&expected)
            .map(|(&a, b)| (f64::from(a) - b).abs())
            .max_by(f64::total_cmp)
            .unwrap();
        assert!(worst <= tolerance, "{} is off by {worst}", app.name);
        assert!(
            expected.iter().any(|value| (value - expected[0]).abs() > 20.0 * tolerance),
            "{} has a flat output",
            app.name
        );
    }
}
