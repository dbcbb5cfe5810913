//! The pictures that `run` reads and writes.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits};
use stagelight::internal::units::{bytes, count};
use stagelight_pipelines::{App, test_card};

use crate::files;

/// Margins make a thin picture cost far more than its pixels. This is JPEG's own limit.
const MAX_SIDE: u32 = 65_535;
/// What a decoder may allocate beside the pixels. Compressed metadata can grow a thousandfold.
const MAX_DECODER_BYTES: u64 = 64 << 20;
/// Two more copies of a picture, at four channels of 16 bits: one to read, and one to write.
const COPY_BYTES_PER_PIXEL: u64 = 16;

/// A generated picture for `app`.
pub(crate) fn generate(app: &App, [width, height]: [u32; 2]) -> Result<DynamicImage> {
    check_size(app, (width, height))?;
    Ok(test_card(width, height))
}

/// Reads a picture for `app`, upright.
pub(crate) fn open(app: &App, path: &Path) -> Result<DynamicImage> {
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODER_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    check_size(app, decoder.dimensions())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

fn check_size(app: &App, (width, height): (u32, u32)) -> Result<()> {
    let pixels = u64::from(width) * u64::from(height);
    ensure!(
        pixels <= app.max_pixels && width.max(height) <= MAX_SIDE,
        "{width}x{height} is too large: {} takes at most {} pixels, and {} on a side",
        app.name,
        count(app.max_pixels),
        count(MAX_SIDE.into())
    );
    // An allocation that fails later aborts the process, so ask for all of it while that is an error.
    let need = pixels * (app.bytes_per_pixel() + COPY_BYTES_PER_PIXEL);
    let mut trial = Vec::<u8>::new();
    ensure!(
        usize::try_from(need).is_ok_and(|need| trial.try_reserve_exact(need).is_ok()),
        "there is not enough memory: {} may need {} for {width}x{height}; try a smaller picture",
        app.name,
        bytes(need)
    );
    // Or the optimiser would remove the allocation.
    std::hint::black_box(trial);
    Ok(())
}

/// A file that a picture can be saved to.
pub(crate) struct Destination<'a> {
    path: &'a Path,
    format: ImageFormat,
}

impl<'a> Destination<'a> {
    /// Finds what would keep a picture from being saved, before any work goes into one.
    pub(crate) fn new(path: &'a Path) -> Result<Self> {
        let format = ImageFormat::from_path(path).ok().filter(ImageFormat::writing_enabled);
        let format = format.with_context(|| {
            format!("cannot write {}: its name must end in .png, .jpg or .jpeg", path.display())
        })?;
        files::check_writable(path)?;
        Ok(Self { path, format })
    }

    /// Saves `result`, which was made from `input`.
    pub(crate) fn save(&self, result: DynamicImage, input: &DynamicImage) -> Result<()> {
        let mut encoded = Cursor::new(Vec::new());
        like_input(result, input, self.format)
            .write_to(&mut encoded, self.format)
            .with_context(|| format!("cannot encode {}", self.path.display()))?;
        files::write(Some(self.path), |file| file.write_all(encoded.get_ref()))
    }
}

/// Gives `result` the input's depth and transparency, as far as `format` has them.
fn like_input(mut result: DynamicImage, input: &DynamicImage, format: ImageFormat) -> DynamicImage {
    let is_png = format == ImageFormat::Png;
    if is_png && input.has_alpha() {
        let mut colors = result.into_rgba16();
        colors.pixels_mut().zip(input.to_rgba16().pixels()).for_each(|(new, old)| new[3] = old[3]);
        result = colors.into();
    }
    match result {
        _ if is_png && input.color().bytes_per_pixel() > input.color().channel_count() => result,
        DynamicImage::ImageRgba16(_) => result.into_rgba8().into(),
        DynamicImage::ImageLuma16(_) => result.into_luma8().into(),
        _ => result.into_rgb8().into(),
    }
}
