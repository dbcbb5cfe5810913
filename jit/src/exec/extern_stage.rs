//! Calling an extern func from compiled code.
#![allow(unsafe_code)]

use std::sync::Arc;

use smallvec::SmallVec;

use crate::buffer::Raw;
use crate::error::{Result, extern_failed};
use crate::lang::{Callee, Closure};
use crate::{Dim, ExternCall, Pipeline, Shape, Type};

/// A buffer's element type and number of dimensions.
type BufferType = (Type, usize);

/// All that a call of an extern func needs. It is copied out of the pipeline, because the time to
/// look it up there would be billed to the func.
pub(super) struct ExternStage {
    name: String,
    closure: Arc<Closure>,
    sources: SmallVec<BufferType, 2>,
    output: BufferType,
}

impl ExternStage {
    /// Returns `None` unless the pipeline's func with this index is extern.
    pub(super) fn of(pipeline: &Pipeline, index: usize) -> Option<Self> {
        // The funcs that factoring a reduction adds are not in the pipeline.
        let def = pipeline.funcs.get(index)?;
        let external = def.external.as_ref()?;
        let buffer_type = |&(callee, part): &(Callee, usize)| match callee {
            Callee::Input(input) => {
                let (_, input) = pipeline.inputs[input.index];
                (input.ty, input.dimensions)
            }
            Callee::Func(func) => {
                let def = &pipeline.funcs[func.index];
                (def.func.types[part].expect("reads were checked"), def.vars.len())
            }
        };
        Some(Self {
            name: def.name.clone(),
            closure: external.closure.clone(),
            sources: external.sources.iter().map(buffer_type).collect(),
            output: buffer_type(&(Callee::Func(def.func.handle), 0)),
        })
    }

    /// Calls the closure. Its output is zeroed first, because scratch memory holds the data of earlier
    /// calls, which would show wherever the closure writes nothing.
    ///
    /// # Safety
    ///
    /// `words` must describe a buffer for each source and then the output, as [`next_buffer`] reads
    /// them. Until this returns, nothing else may write the sources' points or touch the output's.
    #[inline]
    pub(super) unsafe fn call(&self, mut words: *const i64) -> Result<()> {
        let mut sources = SmallVec::<Raw, 2>::new();
        // SAFETY: the caller vouches for the words and the buffers.
        let output = unsafe {
            for &source in &self.sources {
                sources.push(next_buffer(&mut words, source, false));
            }
            let output = next_buffer(&mut words, self.output, true);
            zero(&output);
            output
        };
        (self.closure)(&ExternCall { name: &self.name, sources: &sources }, output)
            .map_err(|error| extern_failed(&self.name, error))
    }
}

impl std::fmt::Debug for ExternStage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

/// Reads an address and each dimension's first coordinate, extent and stride, and moves past them.
///
/// # Safety
///
/// Those words must describe a buffer of this type, for which [`Raw`]'s invariant holds.
#[inline(always)]
unsafe fn next_buffer(words: &mut *const i64, (ty, dimensions): BufferType, writable: bool) -> Raw {
    // SAFETY: the caller vouches for the words and the buffer.
    unsafe {
        let first = std::ptr::with_exposed_provenance_mut(**words as usize);
        let dims = std::slice::from_raw_parts(words.add(1).cast::<[i64; 3]>(), dimensions);
        *words = words.add(1 + 3 * dimensions);
        let dims = dims.iter().map(|&[min, extent, stride]| Dim {
            min: min as i32,
            extent: extent as usize,
            stride: stride as isize,
        });
        Raw::new(first, Shape::new(dims), ty, writable)
    }
}

/// Sets every point of `buffer` to zero, and leaves any gaps between them alone.
///
/// # Safety
///
/// The buffer must be writable.
#[inline]
unsafe fn zero(buffer: &Raw) {
    let element_bytes = buffer.ty().bytes() as usize;
    // The leading dimensions whose points are adjacent form one run of bytes.
    let mut outer = buffer.shape().dims();
    let mut run = 1;
    while let [dim, rest @ ..] = outer
        && dim.stride == run as isize
    {
        run *= dim.extent;
        outer = rest;
    }
    let first = std::ptr::with_exposed_provenance_mut::<u8>(buffer.address());
    for_each_offset(outer, 0, &|offset| {
        let start = first.wrapping_offset(offset * element_bytes as isize);
        // SAFETY: these are adjacent points of the buffer, which the caller may write.
        unsafe { start.write_bytes(0, run * element_bytes) };
    });
}

/// Calls `visit` with the offset of each point of `dims`, counted in elements from `start`.
fn for_each_offset(dims: &[Dim], start: isize, visit: &impl Fn(isize)) {
    let Some((outermost, inner)) = dims.split_last() else { return visit(start) };
    for step in 0..outermost.extent as isize {
        for_each_offset(inner, start + step * outermost.stride, visit);
    }
}
