//! The pictures that `run` reads and writes.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{
    DynamicImage, ImageDecoder, ImageEncoder, ImageFormat, ImageReader, ImageResult, Limits,
};
use stagelight::internal::units::{bytes, count};
use stagelight_pipelines::{App, test_card};

use crate::{files, jpeg, say};

/// The longest side, which is also JPEG's limit. Pipelines add a margin around a picture, so a very long
/// and thin one would need far more memory than its number of pixels suggests.
const MAX_SIDE: u32 = 65_535;
/// The memory that a decoder may use apart from the pixels. It is limited because compressed metadata
/// can grow a thousandfold.
const MAX_DECODER_BYTES: u64 = 64 << 20;
/// The memory for the decoded input and the output to encode, each at four channels of 16 bits.
const COPY_BYTES_PER_PIXEL: u64 = 16;

/// A JPEG file holds a colour profile in at most 255 segments of this many bytes.
const MAX_JPEG_PROFILE_BYTES: usize = 255 * 65_519;

/// The input of a pipeline.
pub(crate) struct Picture {
    pub(crate) pixels: DynamicImage,
    /// The ICC profile that says which colours the pixels stand for.
    color_profile: Option<Vec<u8>>,
}

/// Generates a picture for `app`.
pub(crate) fn generate(app: &App, [width, height]: [u32; 2]) -> Result<Picture> {
    check_size(app, (width, height))?;
    Ok(Picture { pixels: test_card(width, height), color_profile: None })
}

/// Reads a picture for `app`, and turns it as its EXIF data says.
pub(crate) fn open(app: &App, path: &Path) -> Result<Picture> {
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    ensure!(
        reader.format() != Some(ImageFormat::Jpeg) || jpeg::is_complete(&std::fs::read(path)?),
        "it is cut short, or is not a JPEG file: copy it again, or save it again"
    );
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODER_BYTES);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    check_size(app, decoder.dimensions())?;
    let orientation = decoder.orientation()?;
    let color_profile = decoder.icc_profile()?;
    let mut pixels = DynamicImage::from_decoder(decoder)?;
    pixels.apply_orientation(orientation);
    Ok(Picture { pixels, color_profile })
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
    // A failed allocation normally aborts the process. So try to reserve the whole amount now, in a way
    // that returns an error.
    let need = pixels * (app.bytes_per_pixel() + COPY_BYTES_PER_PIXEL);
    let mut trial = Vec::<u8>::new();
    ensure!(
        usize::try_from(need).is_ok_and(|need| trial.try_reserve_exact(need).is_ok()),
        "there is not enough memory: {} may need {} for {width}x{height}; try a smaller picture",
        app.name,
        bytes(need)
    );
    // Without this, the optimiser would remove the unused allocation.
    std::hint::black_box(trial);
    Ok(())
}

/// A file that a picture can be saved to.
pub(crate) struct Destination<'a> {
    path: &'a Path,
    format: ImageFormat,
}

impl<'a> Destination<'a> {
    /// Checks that a picture can be saved to `path`, so that a mistake shows before the pipeline runs.
    pub(crate) fn new(path: &'a Path) -> Result<Self> {
        let format = ImageFormat::from_path(path).ok().filter(ImageFormat::writing_enabled);
        let format = format.with_context(|| {
            format!("cannot write {}: its name must end in .png, .jpg or .jpeg", path.display())
        })?;
        files::check_writable(path)?;
        Ok(Self { path, format })
    }

    /// Saves `result`, which was made from `input`.
    pub(crate) fn save(&self, result: DynamicImage, input: &Picture) -> Result<()> {
        let result = like_input(result, &input.pixels, self.format);
        let profile = input.color_profile.as_deref().filter(|own| self.takes_profile(own, &result));
        let mut encoded = Vec::new();
        match self.format {
            ImageFormat::Jpeg => encode(&result, profile, JpegEncoder::new(&mut encoded)),
            _ => encode(&result, profile, PngEncoder::new(&mut encoded)),
        }
        .with_context(|| format!("cannot encode {}", self.path.display()))?;
        files::write(Some(self.path), |file| file.write_all(&encoded))
    }

    /// Whether the ICC `profile` can be saved with `result`. If not, this tells the user why.
    fn takes_profile(&self, profile: &[u8], result: &DynamicImage) -> bool {
        // These bytes of the profile's header name the colour space that it describes.
        let space = profile.get(16..20);
        let why = if space != Some(if result.color().has_color() { b"RGB " } else { b"GRAY" }) {
            "the result is in another colour space"
        } else if self.format == ImageFormat::Jpeg && profile.len() > MAX_JPEG_PROFILE_BYTES {
            "it is too large for a JPEG file"
        } else {
            return true;
        };
        say(format_args!(
            "the input's colour profile is left out of {}: {why}",
            self.path.display()
        ));
        false
    }
}

fn encode(
    picture: &DynamicImage,
    profile: Option<&[u8]>,
    mut encoder: impl ImageEncoder,
) -> ImageResult<()> {
    if let Some(profile) = profile {
        encoder.set_icc_profile(profile.into()).map_err(image::ImageError::Unsupported)?;
    }
    picture.write_with_encoder(encoder)
}

/// Gives `result` the input's depth and transparency, where `format` supports them.
fn like_input(mut result: DynamicImage, input: &DynamicImage, format: ImageFormat) -> DynamicImage {
    let is_png = format == ImageFormat::Png;
    if is_png && input.has_alpha() {
        let original = input.to_rgba16();
        let alphas = original.pixels().map(|pixel| pixel[3]);
        // A grey result of a grey input stays grey, so that the input's colour profile still applies.
        result = if result.color().has_color() || input.color().has_color() {
            let mut colors = result.into_rgba16();
            colors.pixels_mut().zip(alphas).for_each(|(pixel, alpha)| pixel[3] = alpha);
            colors.into()
        } else {
            let mut grays = result.into_luma_alpha16();
            grays.pixels_mut().zip(alphas).for_each(|(pixel, alpha)| pixel[1] = alpha);
            grays.into()
        };
    }
    match result {
        _ if is_png && input.color().bytes_per_pixel() > input.color().channel_count() => result,
        DynamicImage::ImageRgba16(_) => result.into_rgba8().into(),
        DynamicImage::ImageLumaA16(_) => result.into_luma_alpha8().into(),
        DynamicImage::ImageLuma16(_) => result.into_luma8().into(),
        _ => result.into_rgb8().into(),
    }
}
