//! Loads and calls Halide's versions of the benchmarks, which `benches/peer/install` builds.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char, c_int, c_void};
use std::marker::PhantomData;
use std::path::Path;
use std::time::Duration;

use libloading::Library;
use stagelight_jit::{Buffer, Element};
use stagelight_pipelines::{Buffers, with_buffer};

use crate::timing::seconds_each;

/// `halide_buffer_t`, followed by the dimensions that it points to.
#[derive(Debug)]
#[repr(C)]
struct HalideBuffer {
    device: [u64; 2],
    host: *const c_void,
    flags: u64,
    /// `halide_type_t`, packed: the kind (signed, unsigned or float), the number of bits, and one lane.
    element: u32,
    dimensions: i32,
    dims: *const [i32; 4],
    padding: usize,
    /// Each dimension's first coordinate, extent, stride and flags.
    own_dims: Vec<[i32; 4]>,
}

/// The buffers of a call, as Halide takes them.
#[derive(Debug)]
pub struct Arguments<'a> {
    buffers: Vec<HalideBuffer>,
    borrows: PhantomData<&'a mut ()>,
}

impl<'a> Arguments<'a> {
    /// The inputs, then the output.
    pub fn of(buffers: &'a mut Buffers) -> Self {
        let mut arguments = Self { buffers: Vec::new(), borrows: PhantomData };
        for data in buffers.inputs.iter_mut().chain([&mut buffers.output]) {
            with_buffer!(data, buffer => arguments.push(buffer));
        }
        arguments
    }

    /// Buffers of one type: the inputs, then the output.
    pub fn list<T: Element>(buffers: impl IntoIterator<Item = &'a mut Buffer<T>>) -> Self {
        let mut arguments = Self { buffers: Vec::new(), borrows: PhantomData };
        buffers.into_iter().for_each(|buffer| arguments.push(buffer));
        arguments
    }

    fn push<T: Element>(&mut self, buffer: &'a mut Buffer<T>) {
        let own_dims: Vec<_> = buffer
            .shape()
            .dims()
            .iter()
            .map(|dim| [dim.min, dim.extent as i32, dim.stride as i32, 0])
            .collect();
        let code = if T::TYPE.is_float() { 2 } else { u32::from(!T::TYPE.is_signed()) };
        let host = buffer.as_mut_slice().as_mut_ptr().cast_const().cast();
        let element = code | T::TYPE.bits() << 8 | 1 << 16;
        self.buffers.push(HalideBuffer {
            device: [0; 2],
            host,
            flags: 0,
            element,
            dimensions: own_dims.len() as i32,
            dims: own_dims.as_ptr(),
            padding: 0,
            own_dims,
        });
    }

    fn pointers(&mut self) -> Vec<*mut HalideBuffer> {
        self.buffers.iter_mut().map(|buffer| &raw mut *buffer).collect()
    }
}

/// One of Halide's pipelines, compiled ahead of time.
#[derive(Clone, Copy, Debug)]
pub struct Theirs {
    entry: unsafe extern "C" fn(*mut *mut HalideBuffer) -> c_int,
    /// Which of its schedules this is.
    pub schedule: i32,
}

impl Theirs {
    /// Returns a function that runs the pipeline once. That returns false if Halide refuses the buffers.
    pub fn runner(self, arguments: &mut Arguments<'_>) -> impl FnMut() -> bool {
        let mut pointers = arguments.pointers();
        // SAFETY: the buffers are borrowed, and Halide checks their types and sizes.
        move || unsafe { (self.entry)(pointers.as_mut_ptr()) == 0 }
    }

    /// Seconds for each run, over about `block`.
    pub fn time(self, buffers: &mut Buffers, block: Duration) -> f64 {
        let mut arguments = Arguments::of(buffers);
        let mut run = self.runner(&mut arguments);
        seconds_each(block, || assert!(run()))
    }
}

/// A library of Halide's pipelines: either the one compiled ahead of time, or the one with the JIT.
#[derive(Clone, Copy, Debug)]
pub struct Peer(&'static Library);

impl Peer {
    fn load(name: &str) -> Option<Self> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/peer").join(name);
        // SAFETY: the library is our own, and is never unloaded.
        let library = unsafe { Library::new(path) };
        let library = library.inspect_err(|_| {
            println!(
                "Halide is not installed, so its columns are empty: run benches/peer/install\n"
            )
        });
        Some(Self(Box::leak(Box::new(library.ok()?))))
    }

    /// The pipelines compiled ahead of time, if they are installed.
    pub fn ahead_of_time() -> Option<Self> {
        let peer = Self::load("libpeer.so")?;
        // Halide allocates its buffers afresh in each run. Keeping freed memory in the process spares it
        // page faults that ours, which reuses its buffers, does not have.
        // SAFETY: these only set the allocator's policy.
        unsafe {
            libc::mallopt(libc::M_MMAP_MAX, 0);
            libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
            libc::mallopt(libc::M_TOP_PAD, 64 << 20);
        }
        extern "C" fn ignore(_: *mut c_void, _: *const c_char) {}
        // SAFETY: this is the function's signature. By default, a refused call aborts.
        unsafe {
            peer.symbol::<extern "C" fn(extern "C" fn(*mut c_void, *const c_char)) -> usize>(
                "halide_set_error_handler",
            )?(ignore)
        };
        Some(peer)
    }

    /// The JIT, if it is installed.
    pub fn jit() -> Option<Self> {
        Self::load("libpeer_jit.so")
    }

    /// # Safety
    ///
    /// `F` must be the type of a pointer to the function `name`.
    unsafe fn symbol<F: Copy>(self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type.
        unsafe { self.0.get::<F>(name.as_bytes()).ok().map(|symbol| *symbol) }
    }

    /// One schedule of the pipeline `name`, for the target `host`, `profile`, `avx2` or `sse41`.
    pub fn pipeline(self, name: &str, schedule: i32, target: &str) -> Option<Theirs> {
        // SAFETY: every `_argv` entry has this signature.
        unsafe { self.symbol(&format!("{name}_{schedule}_{target}_argv")) }
            .map(|entry| Theirs { entry, schedule })
    }

    /// The schedule that is fastest on `buffers`, of those that accept them.
    pub fn fastest(self, name: &str, target: &str, buffers: &mut Buffers) -> Option<Theirs> {
        let timed = (0..).map_while(|schedule| self.pipeline(name, schedule, target)).filter_map(
            |theirs| {
                let accepts = theirs.runner(&mut Arguments::of(buffers))();
                accepts.then(|| {
                    (
                        (0..3)
                            .map(|_| theirs.time(buffers, Duration::from_millis(30)))
                            .fold(f64::MAX, f64::min),
                        theirs,
                    )
                })
            },
        );
        timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, theirs)| theirs)
    }

    /// Sets how many threads Halide uses.
    pub fn set_threads(self, threads: usize) {
        // SAFETY: these are the functions' signatures. A pool does not shrink unless it is restarted.
        unsafe {
            self.symbol::<extern "C" fn()>("halide_shutdown_thread_pool").unwrap()();
            self.symbol::<extern "C" fn(c_int) -> c_int>("halide_set_num_threads").unwrap()(
                threads as c_int,
            );
        }
    }

    /// Stops Halide's sampler and clears its figures.
    pub fn stop_profiler(self) {
        // SAFETY: this is the function's signature.
        unsafe { self.symbol::<extern "C" fn()>("peer_stop_profiler").unwrap()() }
    }

    /// Sets the function that the scenarios' funcs call. It is given a func's index and its cost in
    /// nanoseconds.
    pub fn set_spin(self, spin: extern "C" fn(c_int, c_int)) {
        // SAFETY: this is the function's signature.
        unsafe {
            self.symbol::<extern "C" fn(extern "C" fn(c_int, c_int))>("peer_set_spin").unwrap()(
                spin,
            )
        }
    }

    /// The shares that Halide's report gives a scenario's three funcs.
    pub fn shares(self) -> [f64; 3] {
        let mut shares = [0.0; 3];
        // SAFETY: this is the function's signature, and it writes three numbers.
        unsafe { self.symbol::<extern "C" fn(&mut [f64; 3])>("peer_shares").unwrap()(&mut shares) };
        shares
    }

    /// Has Halide's Adams2019 autoscheduler write an object for `name` at the sizes of `buffers`.
    pub fn autoschedule(self, name: &str, buffers: &mut Buffers) {
        let (name, mut arguments) = (CString::new(name).unwrap(), Arguments::of(buffers));
        type Autoschedule = extern "C" fn(*const c_char, *mut *mut HalideBuffer);
        // SAFETY: this is the function's signature, and the buffers are borrowed.
        unsafe {
            self.symbol::<Autoschedule>("peer_autoschedule").unwrap()(
                name.as_ptr(),
                arguments.pointers().as_mut_ptr(),
            )
        }
    }

    /// Returns the seconds from definition to instrumented code. If `buffers` are given, it times up to
    /// the first output instead, without instrumentation.
    pub fn time_jit(self, name: &str, schedule: i32, buffers: Option<&mut Buffers>) -> f64 {
        let name = CString::new(name).unwrap();
        let mut arguments = buffers.map(Arguments::of);
        let mut pointers = arguments.as_mut().map(Arguments::pointers);
        let pointers = pointers.as_mut().map_or(std::ptr::null_mut(), Vec::as_mut_ptr);
        type Jit = extern "C" fn(*const c_char, c_int, bool, *mut *mut HalideBuffer) -> f64;
        // SAFETY: this is the function's signature, and the buffers are borrowed.
        unsafe {
            self.symbol::<Jit>("peer_jit").unwrap()(
                name.as_ptr(),
                schedule,
                pointers.is_null(),
                pointers,
            )
        }
    }
}
