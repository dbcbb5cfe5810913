//! Spans.

use std::collections::BTreeMap;
use std::mem::{ManuallyDrop, MaybeUninit};

use super::{Out, guarded, required, stagelight_status, stagelight_text};
use crate::os::ForkLocal;
use crate::os::Lock;
use crate::store::{MAX_NAMES, OTHER_NAME};
use crate::{Label, Span};

/// The name and category of spans. Labels last as long as the library.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_label {
    /// While this points to 0, spans do nothing.
    pub is_recording: *const u32,
}

#[repr(C)]
struct Handle {
    public: stagelight_label,
    label: Label,
}

// SAFETY: the pointer is to an atomic static.
unsafe impl Sync for Handle {}

/// An open span. End it on the thread that began it.
#[derive(Debug)]
#[repr(C)]
pub struct stagelight_span {
    /// Null if nothing is being recorded.
    pub recorder: *const std::ffi::c_void,
    /// For the library.
    pub id: u64,
}

/// # Safety
///
/// The parts must come from [`Span::into_raw`] on this thread, and be dropped at most once.
unsafe fn from_raw(recorder: *const std::ffi::c_void, id: u64) -> Span {
    // SAFETY: the caller vouches for the pointer.
    Span((!recorder.is_null()).then(|| (unsafe { std::rc::Rc::from_raw(recorder.cast()) }, id)))
}

/// Gives the label for `name` and `category`, which may be null. Keep it, to begin spans quickly.
#[unsafe(no_mangle)]
pub extern "C" fn stagelight_label_get(
    name: stagelight_text,
    category: stagelight_text,
    label: Out<'_, *const stagelight_label>,
) -> stagelight_status {
    static LABELS: ForkLocal<Lock<BTreeMap<[String; 2], &'static Handle>>> = ForkLocal::new();
    guarded(|| {
        let mut key = [name.required()?, category.or_empty()].map(String::from);
        let label = required(label)?;
        let mut labels = LABELS.get_or_init(Lock::default).lock();
        // Labels are never freed, and a profiler tells no more names than this apart.
        if labels.len() >= MAX_NAMES && !labels.contains_key(&key) {
            key = [OTHER_NAME, ""].map(String::from);
        }
        let handle = *labels.entry(key).or_insert_with_key(|key| {
            let [name, category] = key.clone().map(|text| &*text.leak());
            let public = stagelight_label { is_recording: crate::api::profiler::ENABLED.as_ptr() };
            Box::leak(Box::new(Handle { public, label: Label::new(name, category) }))
        });
        label.write(std::ptr::from_ref(handle).cast());
        Ok(())
    })
}

/// As `stagelight_span_begin`, but always a call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_span_open(
    label: *const stagelight_label,
    span: Out<'_, stagelight_span>,
) -> stagelight_status {
    guarded(|| {
        let span = MaybeUninit::write(
            required(span)?,
            stagelight_span { recorder: std::ptr::null(), id: 0 },
        );
        // SAFETY: a label is the first field of a handle, which is never freed.
        (span.recorder, span.id) =
            required(unsafe { label.cast::<Handle>().as_ref() })?.label.start().into_raw();
        Ok(())
    })
}

/// As `stagelight_span_end`, but always a call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_span_close(
    span: Option<&mut stagelight_span>,
) -> stagelight_status {
    guarded(|| {
        let span = required(span)?;
        // SAFETY: the parts came from `into_raw` on this thread, and are cleared so that they are used once.
        drop(unsafe { from_raw(std::mem::take(&mut span.recorder), span.id) });
        Ok(())
    })
}

/// Attaches a figure of your own to an open span. `unit` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn stagelight_span_measure(
    span: Option<&stagelight_span>,
    name: stagelight_text,
    value: f64,
    unit: stagelight_text,
) -> stagelight_status {
    guarded(|| {
        let span = required(span)?;
        // SAFETY: the parts came from `into_raw` on this thread, and the copy is not dropped.
        ManuallyDrop::new(unsafe { from_raw(span.recorder, span.id) }).measure(
            &name.required()?,
            value,
            &unit.or_empty(),
        );
        Ok(())
    })
}
