//! Truncated files, colour profiles and raw sensor data, through `run`.

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageEncoder, ImageReader, Luma, RgbImage};
use stagelight_pipelines::test_card;

use crate::Folder;

#[test]
fn a_truncated_jpeg_is_an_error_and_data_after_the_end_is_not() {
    let folder = Folder::new();
    let mut baseline = Vec::new();
    let mut encoder = JpegEncoder::new(&mut baseline);
    // The metadata has an end marker of its own, as a thumbnail would.
    encoder.set_exif_metadata(b"II*\0\xff\xd8\xff\xd9".to_vec()).unwrap();
    test_card(64, 48).to_rgb8().write_with_encoder(encoder).unwrap();
    let arguments = ["run", "blur", "--input", "in.jpg", "--runs", "1"];
    for whole in [&baseline[..], include_bytes!("../fixtures/progressive.jpg")] {
        for length in [3, 30, whole.len() / 2, whole.len() - 10, whole.len() - 1] {
            std::fs::write(folder.path("in.jpg"), &whole[..length]).unwrap();
            folder.refuses(&arguments, "cannot use in.jpg: it is cut short");
        }
        std::fs::write(folder.path("in.jpg"), [whole, b"a video"].concat()).unwrap();
        folder.print(&arguments);
    }
}

#[test]
fn a_colour_profile_is_kept_if_it_describes_the_result() {
    let folder = Folder::new();
    let card = test_card(16, 16);
    let color = DynamicImage::from(card.to_rgb8());
    let gray = DynamicImage::from(card.to_luma8());
    let gray_alpha = DynamicImage::from(card.to_luma_alpha8());
    for (picture, space, input, pipeline, output, is_kept) in [
        (&color, b"RGB ", "in.png", "unsharp", "out.png", true),
        (&color, b"RGB ", "in.png", "unsharp", "out.jpg", true),
        (&color, b"RGB ", "in.jpg", "unsharp", "out.png", true),
        (&color, b"RGB ", "in.png", "blur", "out.png", false),
        (&gray, b"GRAY", "in.png", "blur", "out.jpg", true),
        (&gray, b"GRAY", "in.png", "unsharp", "out.png", false),
        (&gray_alpha, b"GRAY", "in.png", "blur", "out.png", true),
    ] {
        let profile = [&[1; 16][..], space, &[2; 200]].concat();
        let file = std::fs::File::create(folder.path(input)).unwrap();
        if input.ends_with("png") {
            let mut encoder = PngEncoder::new(file);
            encoder.set_icc_profile(profile.clone()).unwrap();
            picture.write_with_encoder(encoder).unwrap();
        } else {
            let mut encoder = JpegEncoder::new(file);
            encoder.set_icc_profile(profile.clone()).unwrap();
            picture.write_with_encoder(encoder).unwrap();
        }
        let (_, messages) =
            folder.expect(0, &["run", pipeline, "--input", input, "--output", output, "--runs=1"]);
        let mut saved = ImageReader::open(folder.path(output)).unwrap().into_decoder().unwrap();
        assert_eq!(saved.icc_profile().unwrap(), is_kept.then_some(profile), "{input} {pipeline}");
        assert_eq!(messages.contains("colour profile is left out"), !is_kept);
    }
}

/// Runs `camera_pipe` on a 16-bit grey picture of `sample`s.
fn develop(sample: impl Fn(u32, u32) -> u16, more: &[&str]) -> RgbImage {
    let folder = Folder::new();
    ImageBuffer::from_fn(32, 32, |x, y| Luma([sample(x, y)])).save(folder.path("raw.png")).unwrap();
    let arguments = ["run", "camera_pipe", "--input=raw.png", "--output=out.png", "--runs=1"];
    folder.print(&[&arguments, more].concat());
    image::open(folder.path("out.png")).unwrap().into_rgb8()
}

#[test]
fn a_flat_raw_at_half_of_its_range_is_grey() {
    // Half of white is 0.70 after the gamma and 0.73 after the contrast curve, or 187 of 255.
    for (value, more) in
        [(512, &[][..]), (2048, &[]), (8192, &[]), (32_768, &["--white-level=65535"])]
    {
        let pixel = develop(|_, _| value, more)[(16, 16)].0;
        assert!(pixel.iter().all(|channel| channel.abs_diff(187) <= 2), "{value}: {pixel:?}");
    }
    // With all 16 bits and no colour pattern it is an ordinary picture, which has its gamma already.
    let pixel = develop(|_, _| 32_768, &[])[(16, 16)].0;
    assert!(pixel.iter().all(|channel| channel.abs_diff(128) <= 2), "{pixel:?}");
}

#[test]
fn a_mosaic_gives_the_same_photo_at_every_depth() {
    let scene = |x: u32, y: u32| [[400, 600], [150, 400]][y as usize % 2][x as usize % 2] + 4 * x;
    let at_level = |white: u32, more: &[&str]| {
        develop(|x, y| ((scene(x, y) * white + 511) / 1023) as u16, more)
    };
    let photo = at_level(1023, &[]);
    let [red, green, blue] = photo[(8, 16)].0;
    assert!(red > green && green > blue, "{red} {green} {blue}");
    for white in [4095, 16_383, 65_535] {
        assert!(at_level(white, &[]) == photo, "{white}");
    }
    assert!(at_level(1400, &["--white-level", "1400"]) == photo);
}

#[test]
fn a_white_level_is_refused_where_it_has_no_meaning() {
    let folder = Folder::new();
    test_card(8, 8).save(folder.path("color.png")).unwrap();
    test_card(8, 8).to_luma16().save(folder.path("raw.png")).unwrap();
    for [pipeline, input] in [["camera_pipe", "color.png"], ["blur", "raw.png"]] {
        folder.refuses(
            &["run", pipeline, "--input", input, "--white-level=9"],
            "only for camera_pipe",
        );
    }
}
