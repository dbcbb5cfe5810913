//! Real image and tensor pipelines, one to a file, each with a naive and a tuned schedule.
//!
//! ```
//! use stagelight_pipelines::{App, Tuning, test_card};
//!
//! let app = App::named("unsharp").unwrap();
//! let definition = app.define(Tuning::Tuned);
//! let compiled = definition.pipeline.compile(&[definition.output])?;
//! let mut buffers = app.buffers(&test_card(320, 200));
//! definition.call(&compiled, &mut buffers).run()?;
//! assert_eq!(app.picture(&buffers.output).width(), 320);
//! # Ok::<(), stagelight_jit::Error>(())
//! ```

mod app;
mod bilateral_grid;
mod blur;
mod camera_pipe;
mod conv_layer;
mod harris;
mod hist;
mod iir_blur;
mod local_laplacian;
mod pictures;
mod sensor;
mod stencil_chain;
mod unsharp;

pub use app::{App, Buffers, Data, Definition, Tuning};
pub use pictures::test_card;

/// Every pipeline.
pub const APPS: [App; 10] = [
    blur::APP,
    unsharp::APP,
    harris::APP,
    bilateral_grid::APP,
    local_laplacian::APP,
    stencil_chain::APP,
    hist::APP,
    iir_blur::APP,
    conv_layer::APP,
    camera_pipe::APP,
];
