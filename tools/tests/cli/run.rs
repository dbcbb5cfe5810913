//! `list` and `run`.

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{ColorType, DynamicImage, GenericImageView, ImageBuffer, ImageEncoder, Luma};
use serde_json::Value;
use stagelight_jit::Target;
use stagelight_pipelines::{APPS, test_card};

use crate::Folder;

#[test]
fn every_pipeline_reports_and_gives_one_checksum_under_both_schedules() {
    let folder = Folder::new();
    let list = folder.print(&["list"]);
    let names = list.lines().filter_map(|line| line.split(' ').next());
    assert_eq!(names.collect::<Vec<_>>(), APPS.map(|app| app.name));
    for app in APPS {
        let checksums = [["naive", "1"], ["Tuned", "3"]].map(|[schedule, threads]| {
            let (json, report) = folder.expect(
                0,
                &[
                    "run",
                    app.name,
                    "--size",
                    "7 X 5",
                    "--runs",
                    "2",
                    "--schedule",
                    schedule,
                    "--threads",
                    threads,
                    "--json",
                ],
            );
            assert!(
                report.contains("in 2 runs")
                    && report.lines().all(|line| line.chars().count() <= 100),
                "{report}"
            );
            let json: Value = serde_json::from_str(&json).unwrap();
            assert!(
                ["compile_ns", "median_ns", "total_ns"]
                    .iter()
                    .all(|key| json[key].as_u64() > Some(0))
            );
            assert_eq!(json["runs"], 2);
            json["checksum"].as_str().unwrap().to_owned()
        });
        assert_eq!(checksums[0], checksums[1], "{}", app.name);
    }
    let quiet = folder
        .command(&["run", "BLUR", "--size", "1x1", "--runs", "1"])
        .env("STAGELIGHT", "Off")
        .output()
        .unwrap();
    assert!(quiet.status.success() && quiet.stderr.is_empty() && quiet.stdout.is_empty());
}

#[test]
fn every_target_is_named_and_gives_the_same_checksum() {
    let folder = Folder::new();
    let run = |target: &str| {
        let arguments =
            ["run", "harris", "--size", "99x9", "--runs", "1", "--json", "--target", target];
        serde_json::from_str::<Value>(&folder.print(&arguments)).unwrap()
    };
    let host = run("Host");
    assert_eq!(host["target"], Target::Host.resolve().to_string());
    for target in [Target::X86Avx512, Target::X86Avx2, Target::X86Sse41] {
        let name = target.to_string();
        if Target::runnable().any(|own| own == target) {
            let json = run(&name);
            assert_eq!((&json["target"], &json["checksum"]), (&name.into(), &host["checksum"]));
        } else {
            folder.refuses(&["run", "blur", "--target", &name], "this processor cannot run");
        }
    }
}

fn sharpen(folder: &Folder, input: &str, output: &str) -> DynamicImage {
    folder.print(&["run", "unsharp", "--input", input, "--output", output, "--runs", "1"]);
    image::open(folder.path(output)).unwrap()
}

#[test]
fn ordinary_pictures_keep_their_size_depth_and_transparency() {
    let (folder, card) = (Folder::new(), test_card(40, 30));
    let mut see_through = card.to_rgba8();
    see_through.get_pixel_mut(3, 4)[3] = 77;
    let pictures: [(DynamicImage, &str, ColorType); 6] = [
        (card.to_luma8().into(), "grey.PNG", ColorType::Rgb8),
        (card.clone(), "deep.png", ColorType::Rgb16),
        (card.to_rgb8().into(), "photo.JPG", ColorType::Rgb8),
        (card.to_luma_alpha16().into(), "grey and alpha.png", ColorType::Rgba16),
        (test_card(1, 1), "dot.png", ColorType::Rgb16),
        (see_through.into(), "alpha.png", ColorType::Rgba8),
    ];
    for (picture, name, color) in pictures {
        picture.save(folder.path(name)).unwrap();
        assert_eq!(sharpen(&folder, name, "out.JPEG").dimensions(), picture.dimensions());
        assert_eq!(sharpen(&folder, name, "out.png").color(), color, "{name}");
    }
    assert_eq!(sharpen(&folder, "alpha.png", "out.png").get_pixel(3, 4)[3], 77);

    let contrast = |picture: &DynamicImage| {
        picture.to_luma8().windows(2).map(|pair| u32::from(pair[0].abs_diff(pair[1]))).sum::<u32>()
    };
    std::fs::rename(folder.path("deep.png"), folder.path("misnamed.jpg")).unwrap();
    assert!(contrast(&sharpen(&folder, "misnamed.jpg", "out.png")) > contrast(&card) * 3 / 2);
}

#[test]
fn a_raw_mosaic_that_overshoots_its_white_is_still_a_mosaic() {
    let (folder, mut raw) = (Folder::new(), ImageBuffer::from_pixel(32, 32, Luma([400_u16])));
    raw.put_pixel(0, 0, Luma([1050]));
    raw.save(folder.path("raw.png")).unwrap();
    folder.print(&[
        "run",
        "camera_pipe",
        "--input",
        "raw.png",
        "--output",
        "out.png",
        "--runs",
        "1",
    ]);
    assert!(image::open(folder.path("out.png")).unwrap().get_pixel(16, 16)[1] > 100);
}

#[test]
fn a_photo_is_turned_as_its_exif_data_says() {
    let (folder, mut jpeg) = (Folder::new(), Vec::new());
    let mut encoder = JpegEncoder::new(&mut jpeg);
    // One entry: orientation 6, a quarter turn.
    encoder
        .set_exif_metadata(
            b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0".to_vec(),
        )
        .unwrap();
    test_card(40, 30).to_rgb8().write_with_encoder(encoder).unwrap();
    std::fs::write(folder.path("turned.jpg"), jpeg).unwrap();
    assert_eq!(sharpen(&folder, "turned.jpg", "out.png").dimensions(), (30, 40));
}

#[test]
fn bad_arguments_are_refused_before_any_work() {
    let folder = Folder::new();
    std::fs::write(folder.path("out.png"), "kept").unwrap();
    folder.refuses(&["run", "unshrap"], "similar value exists: 'unsharp'");
    folder.refuses(&["run", "blur", "--size", "0x5"], "at least 1");
    folder.refuses(
        &["run", "blur", "--size", "4000000000x4000000000", "--output", "out.png"],
        "too large: blur takes at most 134,217,728 pixels",
    );
    folder.refuses(&["run", "conv_layer", "--size", "65536x1"], "and 65,535 on a side");
    // The output is the one that is named, so it is checked before the input is even opened.
    std::fs::create_dir(folder.path("folder.png")).unwrap();
    for output in ["missing/out.png", "folder.png"] {
        folder.refuses(
            &["run", "blur", "--input", "missing.png", "--output", output],
            &format!("cannot write {output}"),
        );
    }
    folder.refuses(&["run", "blur", "--output", "out.tiff"], "must end in .png, .jpg or .jpeg");
    folder.refuses(
        &["run", "blur", "--input", "out.png", "--output", "out.png"],
        "cannot use out.png",
    );
    assert_eq!(std::fs::read_to_string(folder.path("out.png")).unwrap(), "kept");
}

#[test]
fn a_palette_and_a_progressive_jpeg_keep_their_colours() {
    let folder = Folder::new();
    // Each is 32x16, orange on the left and blue on the right.
    for name in ["palette.png", "progressive.jpg"] {
        let path = format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"));
        let result = sharpen(&folder, &path, "out.png").into_rgb8();
        assert_eq!(result.dimensions(), (32, 16));
        for (x, expected) in [(2, [200, 120, 40]), (29, [40, 80, 200])] {
            let found = result.get_pixel(x, 8).0;
            assert!((0..3).all(|c| found[c].abs_diff(expected[c]) < 6), "{name}: {found:?}");
        }
    }
}

#[test]
fn a_picture_too_large_for_the_memory_is_an_error() {
    let (status, message) =
        Folder::new().script("ulimit -v 2000000; \"$0\" run unsharp --size 11000x11000");
    assert!(status == Some(2) && message.contains("not enough memory"), "{message}");
}

#[test]
fn a_huge_colour_profile_in_a_small_file_is_not_unpacked() {
    let (folder, mut png) = (Folder::new(), Vec::new());
    let mut encoder = PngEncoder::new(&mut png);
    encoder.set_icc_profile(vec![0; 256 << 20]).unwrap();
    test_card(4, 4).write_with_encoder(encoder).unwrap();
    std::fs::write(folder.path("small.png"), png).unwrap();
    let (status, message) =
        folder.script("ulimit -d 200000; \"$0\" run blur --input small.png --runs 1 --threads 1");
    assert_eq!(status, Some(0), "{message}");
}
