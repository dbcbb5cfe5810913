//! The kernels whose limits are judged, and the changes that experiments make to them.

use std::hint::black_box;
use std::time::Duration;

use stagelight_jit::{Buffer, Expr, Input, Pipeline, Shape, Target, Threads, Var};

const X: Var = Var::new("x");
const Y: Var = Var::new("y");
const WIDTH: usize = 1024;
/// Rows of data that stay in the second cache, and rows that fit in no cache.
const SMALL: usize = 16;
const LARGE: usize = 24_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    None,
    TwiceTheArithmetic,
    TwiceTheLookups,
    SmallData,
    ReusedMemory,
    NoSleep,
}

/// What a kernel can read.
#[derive(Clone, Copy)]
struct Data {
    floats: Input,
    /// Numbers that look random, from 0 up to the size of the table.
    places: Input,
    table: Input,
    table_size: i32,
    lookups: i32,
}

impl Data {
    fn at(self, dx: i32, dy: i32) -> Expr {
        self.floats.at((X + dx, Y + dy))
    }

    /// An entry of the table, or the sum of two if the lookups are doubled.
    fn look_up(self, place: Expr) -> Expr {
        let entry = |copy: i32| self.table.at((&place ^ (copy * 0x5555_5555)) % self.table_size);
        (0..self.lookups).map(entry).sum()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub(crate) name: &'static str,
    rows: usize,
    threads: usize,
    is_vectorized: bool,
    /// The entries in its table, if it has one. This is a power of two.
    table_size: i32,
    /// Each run writes to new memory.
    has_fresh_output: bool,
    /// It is an extern func that sleeps for this many microseconds in each run.
    sleep: u64,
    /// What it loads, and the arithmetic that it does on that.
    load: fn(Data) -> Expr,
    step: fn(Expr) -> Expr,
}

const PLAIN: Kernel = Kernel {
    name: "",
    rows: SMALL,
    threads: 1,
    is_vectorized: true,
    table_size: 0,
    has_fresh_output: false,
    sleep: 0,
    load: |data| data.at(0, 0),
    step: |value| value * 1.5,
};

fn polynomial(value: Expr, degree: i32) -> Expr {
    (1..=degree).fold(value.clone(), |sum, term| sum * &value + 1.0 / term as f32)
}

fn hash(value: Expr) -> Expr {
    let mix = |bits: Expr, _| (&bits ^ (&bits >> 15)) * 0x2c1b_3c6d;
    (0..4).fold((value * 1e6).cast::<i32>(), mix).cast::<f32>()
}

fn random_entry(data: Data) -> Expr {
    data.look_up(data.places.at((X, Y)))
}

/// The first ten were used in writing the rule, and the others were written after it.
pub(crate) const KERNELS: &[Kernel] = &[
    Kernel { name: "polynomial", step: |value| polynomial(value, 20), ..PLAIN },
    Kernel { name: "square roots", step: |value| (value.sqrt() + 1.0).sqrt(), ..PLAIN },
    Kernel { name: "scalar exp", is_vectorized: false, step: |value| (0.0 - value).exp(), ..PLAIN },
    Kernel { name: "polynomial, large", rows: LARGE, step: |value| polynomial(value, 60), ..PLAIN },
    Kernel { name: "scale, large", rows: LARGE, ..PLAIN },
    Kernel {
        name: "three rows, large, parallel",
        rows: LARGE,
        threads: 2,
        load: |data| data.at(0, 0) + data.at(0, 1) + data.at(0, 2),
        ..PLAIN
    },
    Kernel { name: "small table", table_size: 1 << 10, load: random_entry, ..PLAIN },
    Kernel { name: "huge table", rows: 256, table_size: 1 << 25, load: random_entry, ..PLAIN },
    Kernel { name: "fresh output", rows: 10_000, has_fresh_output: true, ..PLAIN },
    Kernel { name: "sleep", sleep: 2000, ..PLAIN },
    Kernel { name: "quotients", step: |value| 1.0 / (&value + 2.0) + 3.0 / (value + 4.0), ..PLAIN },
    Kernel {
        name: "pow, large, parallel",
        rows: LARGE,
        threads: 2,
        step: |value| (value + 1.0).pow(0.4),
        ..PLAIN
    },
    Kernel { name: "integer hash", step: hash, ..PLAIN },
    Kernel {
        name: "scalar polynomial, large",
        rows: LARGE,
        is_vectorized: false,
        step: |value| polynomial(value, 6),
        ..PLAIN
    },
    Kernel {
        name: "five-point stencil, large",
        rows: LARGE,
        load: |data| data.at(1, 0) + data.at(0, 1) + data.at(1, 1) + data.at(2, 1) + data.at(1, 2),
        ..PLAIN
    },
    Kernel {
        name: "clamp, large, parallel",
        rows: LARGE,
        threads: 2,
        step: |value| (value + 0.1).clamp(0.0, 1.0),
        ..PLAIN
    },
    Kernel {
        name: "table of 4 MiB, scalar",
        rows: 128,
        is_vectorized: false,
        table_size: 1 << 20,
        load: random_entry,
        ..PLAIN
    },
    Kernel {
        name: "tone curve, parallel",
        rows: 64,
        threads: 2,
        table_size: 1 << 12,
        load: |data| data.look_up((data.at(0, 0) * 4095.0).cast::<i32>()),
        ..PLAIN
    },
    Kernel {
        name: "fresh output, parallel",
        rows: 16_000,
        threads: 2,
        has_fresh_output: true,
        step: |value| polynomial(value, 2),
        ..PLAIN
    },
    Kernel {
        name: "brief sleep",
        rows: 64,
        sleep: 300,
        step: |value| polynomial(value, 4),
        ..PLAIN
    },
];

impl Kernel {
    /// Compiles the kernel with `change`, unless that does not apply to it. Returns the points in a run,
    /// and a function that makes one.
    pub(crate) fn prepare(&self, change: Change) -> Option<(usize, impl FnMut() + use<>)> {
        let mut kernel = *self;
        match change {
            Change::SmallData
                if self.rows > SMALL && self.table_size == 0 && !self.has_fresh_output =>
            {
                kernel.rows = SMALL * self.threads;
            }
            Change::ReusedMemory if self.has_fresh_output => kernel.has_fresh_output = false,
            Change::NoSleep if self.sleep > 0 => kernel.sleep = 0,
            Change::TwiceTheLookups if self.table_size > 0 => {}
            Change::None | Change::TwiceTheArithmetic => {}
            _ => return None,
        }
        let mut p = Pipeline::new("kernel");
        let data = Data {
            floats: p.input::<f32>("floats", 2),
            places: p.input::<i32>("places", 2),
            table: p.input::<f32>("table", 1),
            table_size: self.table_size,
            lookups: if change == Change::TwiceTheLookups { 2 } else { 1 },
        };
        let mut value = (self.step)((self.load)(data));
        if change == Change::TwiceTheArithmetic {
            value = (self.step)(value);
        }
        let mut output = p.func("kernel", [X, Y], value);
        p.schedule(output).parallel(Y);
        if self.is_vectorized {
            p.schedule(output).vectorize(X, 4 * Target::Host.lanes::<f32>());
        }
        if self.sleep > 0 {
            output = p.extern_func::<f32>("sleeper", [X, Y], output.at((X, Y)), move |_, _| {
                std::thread::sleep(Duration::from_micros(kernel.sleep));
                Ok(())
            });
        }
        let compiled = p.compile(&[output]).unwrap();

        let mut floats = Buffer::<f32>::new(&[WIDTH + 16, kernel.rows + 4]);
        floats.as_mut_slice().fill(0.25);
        let mut rng = fastrand::Rng::with_seed(1);
        let places =
            Buffer::from_fn(&[WIDTH, if self.table_size > 0 { kernel.rows } else { 1 }], |_| {
                rng.i32(0..)
            });
        let mut table = Buffer::<f32>::new(&[self.table_size.max(1) as usize]);
        table.as_mut_slice().fill(0.25);
        // A vector of zeros comes untouched from the system.
        let new_result = move || {
            let zeros = vec![0.0_f32; WIDTH * kernel.rows];
            Buffer::from_vec(zeros, Shape::planar(&[WIDTH, kernel.rows])).unwrap()
        };
        let mut result = new_result();
        let threads = Threads::new(self.threads);
        let run = move || {
            if kernel.has_fresh_output {
                result = black_box(new_result());
            }
            let mut call = compiled.call();
            call.input(data.floats, &floats).input(data.places, &places).input(data.table, &table);
            call.output(output, &mut result).threads(&threads).run().unwrap();
        };
        Some((WIDTH * kernel.rows, run))
    }
}
