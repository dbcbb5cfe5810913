//! The ten pipelines in plain Rust, in `f64` and in their textbook forms.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use stagelight_pipelines::{Data, with_buffer};

/// A picture without edges, each point computed once.
type Plane<'a> = Rc<dyn Fn(i32, i32) -> f64 + 'a>;

fn plane<'a>(value: impl Fn(i32, i32) -> f64 + 'a) -> Plane<'a> {
    let known = RefCell::new(HashMap::new());
    Rc::new(move |x, y| {
        let cached = known.borrow().get(&(x, y)).copied();
        let value = cached.unwrap_or_else(|| value(x, y));
        known.borrow_mut().insert((x, y), value);
        value
    })
}

/// The element nearest to `point`.
fn at(data: &Data, point: &[i32]) -> f64 {
    fn nearest<T: stagelight_jit::Element + Into<f64>>(
        buffer: &stagelight_jit::Buffer<T>,
        point: &[i32],
    ) -> f64 {
        let inside: Vec<i32> = buffer
            .shape()
            .dims()
            .iter()
            .zip(point)
            .map(|(dim, &at)| at.clamp(dim.min, dim.range().end - 1))
            .collect();
        (*buffer.view().get(&inside).unwrap()).into()
    }
    with_buffer!(data, buffer => nearest(buffer, point))
}

fn luma(rgb: &Data, scale: f64) -> Plane<'_> {
    plane(move |x, y| {
        (0..3).map(|c| [0.299, 0.587, 0.114][c as usize] * at(rgb, &[x, y, c]) * scale).sum()
    })
}

/// `across` times `down`, centred on each point.
fn convolve<'a>(source: Plane<'a>, across: &'a [f64], down: &'a [f64]) -> Plane<'a> {
    let taps = |kernel: &'a [f64]| (-(kernel.len() as i32) / 2..).zip(kernel);
    plane(move |x, y| {
        taps(down)
            .flat_map(|(dy, v)| taps(across).map(move |(dx, h)| (dx, dy, v * h)))
            .map(|(dx, dy, weight)| weight * source(x + dx, y + dy))
            .sum()
    })
}

fn lerp(a: f64, b: f64, weight: f64) -> f64 {
    a * (1.0 - weight) + b * weight
}

/// The output in planar order, and how far ours may be from it.
pub(crate) fn reference(name: &str, inputs: &[Data], [width, height]: [i32; 2]) -> (Vec<f64>, f64) {
    let input = &inputs[0];
    let render = |channels: i32, value: &dyn Fn(i32, i32, i32) -> f64| -> Vec<f64> {
        (0..channels)
            .flat_map(|c| (0..height).flat_map(move |y| (0..width).map(move |x| (x, y, c))))
            .map(|(x, y, c)| value(x, y, c))
            .collect()
    };
    let gray = |picture: Plane<'_>| render(1, &|x, y, _| picture(x, y));
    let samples = plane(|x, y| at(input, &[x, y]));
    match name {
        "blur" => {
            let across = convolve(samples, &[1.0; 3], &[1.0]);
            let down = convolve(plane(move |x, y| (across(x, y) / 3.0).floor()), &[1.0], &[1.0; 3]);
            (render(1, &|x, y, _| (down(x, y) / 3.0).floor()), 0.0)
        }
        "unsharp" => {
            let bell = (-3..=3).map(|step| (-f64::from(step * step) / (2.0 * 1.5 * 1.5)).exp());
            let kernel: Vec<f64> =
                bell.clone().map(|weight| weight / bell.clone().sum::<f64>()).collect();
            let (gray, blurred) = (luma(input, 1.0), convolve(luma(input, 1.0), &kernel, &kernel));
            (render(3, &|x, y, c| at(input, &[x, y, c]) * (2.0 - blurred(x, y) / gray(x, y))), 1e-5)
        }
        "harris" => (gray(harris(input)), 1e-8),
        "bilateral_grid" => (gray(bilateral_grid(samples)), 1e-5),
        "local_laplacian" => {
            let (gray, enhanced) =
                (luma(input, 1.0 / 65535.0), local_laplacian(luma(input, 1.0 / 65535.0)));
            // A pixel at a step of the remapping table may fall on either side of it.
            (
                render(3, &|x, y, c| {
                    (at(input, &[x, y, c]) * (enhanced(x, y) + 0.01) / (gray(x, y) + 0.01))
                        .clamp(0.0, 65535.0)
                }),
                64.0,
            )
        }
        "stencil_chain" => (gray((0..32).fold(samples, |before, _| stencil(before))), 0.0),
        "hist" => {
            // In `f32`, because which bin a pixel falls in depends on the rounding.
            let level = |x, y| {
                (0..3)
                    .fold(0.0, |sum, c| {
                        sum + [0.299_f32, 0.587, 0.114][c as usize] * at(input, &[x, y, c]) as f32
                    })
                    .floor()
                    .into()
            };
            let (levels, gray) = (render(1, &|x, y, _| level(x, y)), luma(input, 1.0));
            let equalise = |x, y, c| {
                let new = 255.0
                    * levels.iter().filter(|&&other| other <= level(x, y)).count() as f64
                    / levels.len() as f64;
                let [cr, cb] = [(0, 0.713), (2, 0.564)]
                    .map(|(c, scale)| (at(input, &[x, y, c]) - gray(x, y)) * scale);
                (new + [1.403 * cr, -0.344 * cb - 0.714 * cr, 1.773 * cb][c as usize])
                    .clamp(0.0, 255.0)
                    .floor()
            };
            (render(3, &equalise), 1.0)
        }
        "iir_blur" => {
            let mut values = render(3, &|x, y, c| at(input, &[x, y, c]));
            let index = |x: i32, y: i32, c: i32| ((c * height + y) * width + x) as usize;
            let columns = (0..3).flat_map(|c| {
                (0..width).map(move |x| (0..height).map(|y| index(x, y, c)).collect::<Vec<_>>())
            });
            for line in columns.chain((0..3).flat_map(|c| {
                (0..height).map(move |y| (0..width).map(|x| index(x, y, c)).collect())
            })) {
                line.windows(2)
                    .for_each(|pair| values[pair[1]] = lerp(values[pair[0]], values[pair[1]], 0.1));
                line.windows(2)
                    .rev()
                    .for_each(|pair| values[pair[0]] = lerp(values[pair[1]], values[pair[0]], 0.1));
            }
            (values, 1e-5)
        }
        "conv_layer" => {
            let output = stagelight_jit::Shape::planar(&[128, width as usize, height as usize, 5])
                .points()
                .map(|p| {
                    let taps = (0..128 * 9).map(|tap| [tap % 128, tap / 128 % 3, tap / 384]);
                    let products = taps.map(|[from, dx, dy]| {
                        at(&inputs[1], &[p[0], from, dx, dy])
                            * at(input, &[from, p[1] + dx, p[2] + dy, p[3]])
                    });
                    (products.sum::<f64>() + at(&inputs[2], &p[..1])).max(0.0)
                });
            (output.collect(), 1e-5)
        }
        _ => {
            let channels = camera_pipe(samples);
            (render(3, &|x, y, c| channels[c as usize](x, y)), 0.0)
        }
    }
}

fn stencil(before: Plane<'_>) -> Plane<'_> {
    let spread = convolve(before.clone(), &[1.0, 2.0, 3.0, 4.0, 5.0], &[1.0, 2.0, 3.0, 4.0, 5.0]);
    plane(move |x, y| ((spread(x, y) + 31.0 * before(x, y)) / 256.0).round())
}

fn harris(input: &Data) -> Plane<'_> {
    let (slope, smooth) = (&[-1.0 / 12.0, 0.0, 1.0 / 12.0], &[1.0, 2.0, 1.0]);
    let gradients =
        [convolve(luma(input, 1.0), slope, smooth), convolve(luma(input, 1.0), smooth, slope)];
    let [xx, yy, xy] = [(0, 0), (1, 1), (0, 1)].map(|(a, b)| {
        let (a, b) = (gradients[a].clone(), gradients[b].clone());
        convolve(plane(move |x, y| a(x, y) * b(x, y)), &[1.0; 3], &[1.0; 3])
    });
    plane(move |x, y| xx(x, y) * yy(x, y) - xy(x, y).powi(2) - 0.04 * (xx(x, y) + yy(x, y)).powi(2))
}

fn bilateral_grid(input: Plane<'_>) -> Plane<'_> {
    const BINOMIAL: [f64; 5] = [1.0, 4.0, 6.0, 4.0, 1.0];
    // For each level of brightness, the blurred sums and counts.
    let layer = |level: i32, is_count: bool| {
        let input = input.clone();
        let cells = plane(move |x, y| {
            let pixels = (0..64).map(|pixel| input(8 * x + pixel % 8 - 4, 8 * y + pixel / 8 - 4));
            let weight = |value: f64| {
                BINOMIAL.get(((value * 10.0).round() as i32 - level + 2) as usize).unwrap_or(&0.0)
            };
            pixels.map(|value| weight(value) * if is_count { 1.0 } else { value }).sum()
        });
        convolve(cells, &BINOMIAL, &BINOMIAL)
    };
    let grid: Vec<[Plane<'_>; 2]> =
        (0..12).map(|level| [false, true].map(|is_count| layer(level, is_count))).collect();
    plane(move |x, y| {
        let position = [f64::from(x) / 8.0, f64::from(y) / 8.0, input(x, y) * 10.0];
        let [sum, count] = [0, 1].map(|channel| {
            let corner = |corner: i32| {
                let [x, y, z] =
                    [0, 1, 2].map(|axis| position[axis].floor() + f64::from(corner >> axis & 1));
                let weight: f64 = position
                    .iter()
                    .zip([x, y, z])
                    .map(|(at, corner)| 1.0 - (at - corner).abs())
                    .product();
                weight * grid[z as usize][channel](x as i32, y as i32)
            };
            (0..8).map(corner).sum::<f64>()
        });
        sum / count
    })
}

fn local_laplacian(gray: Plane<'_>) -> Plane<'_> {
    fn pyramid(base: Plane<'_>) -> Vec<Plane<'_>> {
        const TAPS: [f64; 5] = [0.0, 0.125, 0.375, 0.375, 0.125];
        std::iter::successors(Some(base), |finer| {
            Some(convolve(finer.clone(), &TAPS, &TAPS))
                .map(|blurred| plane(move |x, y| blurred(2 * x, 2 * y)))
        })
        .take(8)
        .collect()
    }
    fn grow(coarser: &Plane<'_>, x: i32, y: i32) -> f64 {
        let taps = |at: i32| [(at >> 1, 0.75), ((at >> 1) + 2 * (at & 1) - 1, 0.25)];
        taps(y).into_iter().flat_map(|(y, v)| taps(x).map(|(x, h)| v * h * coarser(x, y))).sum()
    }
    let remapped = |k: i32| {
        let gray = gray.clone();
        plane(move |x, y| {
            let distance = (gray(x, y) * 7.0 * 256.0).floor() / 256.0 - f64::from(k);
            gray(x, y) + distance / 7.0 * (-distance * distance / 2.0).exp()
        })
    };
    let (copies, guide) =
        (Rc::new((0..8).map(|k| pyramid(remapped(k))).collect::<Vec<_>>()), pyramid(gray.clone()));
    guide.into_iter().enumerate().rev().fold(plane(|_, _| 0.0), |coarser, (level, guide)| {
        let copies = copies.clone();
        plane(move |x, y| {
            let detail = |k: usize| {
                copies[k][level](x, y)
                    - copies[k].get(level + 1).map_or(0.0, |next| grow(next, x, y))
            };
            let (position, below) =
                (guide(x, y) * 7.0, (guide(x, y) * 7.0).clamp(0.0, 6.0) as usize);
            grow(&coarser, x, y) + lerp(detail(below), detail(below + 1), position - below as f64)
        })
    })
}

/// Works on the whole mosaic, where ours works on its four planes.
fn camera_pipe(raw: Plane<'_>) -> [Plane<'_>; 3] {
    let mean = |a: f64, b: f64| ((a + b) / 2.0).ceil();
    let pair = |of: &Plane<'_>, (x, y): (i32, i32), (dx, dy): (i32, i32)| {
        (of(x + dx, y + dy), of(x - dx, y - dy))
    };
    let smoother = move |of: &Plane<'_>, at, [first, second]: [(i32, i32); 2]| {
        let [a, b] = [first, second].map(|step| pair(of, at, step)).map(|(a, b)| (a - b).abs());
        if a < b { first } else { second }
    };
    let between = move |of: &Plane<'_>, at, step| mean(pair(of, at, step).0, pair(of, at, step).1);
    let clean = plane(move |x, y| {
        raw(x, y).min(
            [(2, 0), (-2, 0), (0, 2), (0, -2)]
                .map(|(dx, dy)| raw(x + dx, y + dy))
                .into_iter()
                .fold(0.0, f64::max),
        )
    });
    let source = clean.clone();
    let green = plane(move |x, y| {
        if (x + y) % 2 == 0 {
            source(x, y)
        } else {
            between(&source, (x, y), smoother(&source, (x, y), [(1, 0), (0, 1)]))
        }
    });
    // Red lies at odd x and even y, and blue the other way round.
    let color = |site: (i32, i32)| {
        let (clean, green) = (clean.clone(), green.clone());
        plane(move |x, y| {
            let step = match ((x - site.0) & 1, (y - site.1) & 1) {
                (1, 1) => smoother(&clean, (x, y), [(1, -1), (1, 1)]),
                step => step,
            };
            between(&clean, (x, y), step) + green(x, y) - between(&green, (x, y), step)
        })
    };
    let sensed = [color((1, 0)), green.clone(), color((0, 1))];
    [
        [468.0, -80.0, -66.0, -10651.0],
        [-93.0, 305.0, 293.0, -8756.0],
        [-47.0, -407.0, 1484.0, -6413.0],
    ]
    .map(|row: [f64; 4]| {
        let sensed = sensed.clone();
        let curved = plane(move |x, y| {
            let corrected =
                ((sensed.iter().zip(row).map(|(color, weight)| weight * color(x, y)).sum::<f64>()
                    + row[3])
                    / 256.0)
                    .floor();
            let light = ((corrected - 25.0) / 998.0).clamp(0.0, 1.0).sqrt();
            (255.0 * lerp(light, light * light * (3.0 - 2.0 * light), 0.4)).round()
        });
        let source = curved.clone();
        let soft = plane(move |x, y| mean(between(&source, (x, y), (0, 1)), source(x, y)));
        plane(move |x, y| {
            (2.0 * curved(x, y) - mean(between(&soft, (x, y), (1, 0)), soft(x, y)))
                .clamp(0.0, 255.0)
        })
    })
}
