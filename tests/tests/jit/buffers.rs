//! Buffers are borrowed where they lie.

use image::{Rgb, RgbImage};
use ndarray::{Array2, s};
use stagelight_jit::{Dim, Pipeline, Shape, Var, View, ViewMut};
use stagelight_tests::simulated::{X, Y};

#[test]
fn pictures_of_the_image_crate_are_interleaved_buffers() {
    let (mut p, c) = (Pipeline::new("swap"), Var::new("c"));
    let input = p.input::<u8>("input", 3);
    let output = p.func("output", [X, Y, c], input.at((X, Y, 2 - c)));
    p.schedule(output).bound(c, 0, 3).reorder([c, X, Y]).unroll(c, 3).vectorize(X, 16);
    let (picture, mut swapped) =
        (RgbImage::from_fn(37, 2, |x, y| Rgb([x as u8, y as u8, 200])), RgbImage::new(37, 2));
    let profiler = stagelight::Profiler::new();
    let _current = profiler.make_current();
    p.compile(&[output])
        .unwrap()
        .call()
        .input(input, &picture)
        .output(output, &mut swapped)
        .run()
        .unwrap();
    assert_eq!(swapped, RgbImage::from_fn(37, 2, |x, y| Rgb([200, y as u8, x as u8])));
    let counters = profiler.snapshot().pipelines[0].funcs[0].counters;
    assert_eq!(
        (
            counters.vector_stores,
            counters.gathered_loads,
            counters.scattered_stores,
            counters.scalar_stores
        ),
        (18, 0, 0, 0)
    );
}

#[test]
fn ndarray_views_may_be_sliced_reversed_and_transposed() {
    let mut p = Pipeline::new("copy");
    let input = p.input::<i64>("input", 2);
    let output = p.func("output", [X, Y], input.at((X, Y)) + 1);
    p.schedule(output).vectorize(X, 4);
    let (array, mut result) = (
        Array2::from_shape_fn((10, 18), |(y, x)| (100 * y + x) as i64),
        Array2::<i64>::zeros((9, 5)),
    );
    let view = array.slice(s![..;2, ..;-2]);
    p.compile(&[output])
        .unwrap()
        .call()
        .input(input, view)
        .output(output, result.view_mut().reversed_axes())
        .run()
        .unwrap();
    assert_eq!(result.t(), &view + 1);
}

#[test]
fn a_shape_must_fit_its_slice_and_an_output_must_not_overlap_itself() {
    let (mut data, dim) = ([0_u8; 12], |extent, stride| Dim { min: 0, extent, stride });
    let too_long = View::new(&data, Shape::planar(&[4, 4])).unwrap_err();
    assert_eq!(
        too_long.to_string(),
        "`buffer`: its shape spans 16 elements, but the slice has 12; check its extents and strides"
    );
    assert!(View::new(&data, Shape::new([dim(usize::MAX, isize::MIN); 4])).is_err());
    assert!(View::new(&data, Shape::new([dim(4, 1), dim(100, 0)])).is_ok());
    let overlapping = ViewMut::new(&mut data, Shape::new([dim(4, 1), dim(3, 3)])).unwrap_err();
    assert!(overlapping.to_string().contains("its strides let points overlap"));
}
