//! pprof's gzipped protocol buffer, with the few fields of `profile.proto` that are needed.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use stagelight::Profile;
use stagelight::internal::plain_text;

use super::{ancestry, timed_funcs};
use crate::labels;

/// Strings are indices into `string_table`, whose first entry is empty.
#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    /// The stack, from the innermost frame outwards.
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
}

impl Pprof {
    fn string(&mut self, text: &str) -> i64 {
        self.string_table.push(plain_text(text).into());
        self.string_table.len() as i64 - 1
    }

    /// Adds a function and its one location, and returns their id.
    fn frame(&mut self, name: &str) -> u64 {
        let id = self.function.len() as u64 + 1;
        let name = self.string(name);
        self.function.push(Function { id, name });
        self.location.push(Location { id, line: vec![Line { function_id: id }] });
        id
    }
}

fn build(profile: &Profile) -> Pprof {
    let mut pprof = Pprof::default();
    pprof.string("");
    for (kind, unit) in [
        ("wall", "nanoseconds"),
        ("thread", "nanoseconds"),
        ("alloc_objects", "count"),
        ("alloc_space", "bytes"),
    ] {
        let value_type = ValueType { kind: pprof.string(kind), unit: pprof.string(unit) };
        pprof.sample_type.push(value_type);
    }
    pprof.default_sample_type = pprof.sample_type[0].kind;
    for (pipeline, suffix) in profile.pipelines.iter().zip(labels::suffixes(&profile.pipelines)) {
        // pprof adds up all frames that have the same name. So the root gets a prefix, as an output func
        // is often named after its pipeline, and the funcs of two schedules get their pipeline's suffix.
        let mut frame = |name: &str| pprof.frame(&format!("{name}{suffix}"));
        let root = frame(&format!("pipeline {}", pipeline.name));
        let frames: Vec<u64> = pipeline.funcs.iter().map(|func| frame(&func.name)).collect();
        for (index, func) in timed_funcs(pipeline) {
            let values = [
                func.time.as_nanos(),
                func.thread_time.as_nanos(),
                func.num_allocs.into(),
                func.memory_total.into(),
            ];
            let location_id =
                ancestry(pipeline, index).map(|func| frames[func]).chain([root]).collect();
            pprof.sample.push(Sample {
                location_id,
                value: values.map(|value| value.try_into().unwrap_or(i64::MAX)).into(),
            });
        }
    }
    pprof
}

pub(crate) fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&build(profile).encode_to_vec())?;
    gzip.finish().map(drop)
}

#[cfg(test)]
#[test]
fn a_saved_profile_decodes_to_its_stacks() {
    let profile =
        Profile::from_json(include_bytes!("../../tests/fixtures/version-1.json")).unwrap();
    let mut gzipped = Vec::new();
    let mut bytes = Vec::new();
    write(&profile, &mut gzipped).unwrap();
    io::copy(&mut flate2::read::GzDecoder::new(&gzipped[..]), &mut bytes).unwrap();
    let pprof = Pprof::decode(&bytes[..]).unwrap();
    let name = |id: &u64| &*pprof.string_table[pprof.function[*id as usize - 1].name as usize];
    let line = |sample: &Sample| {
        format!(
            "{:?} {:?}\n",
            sample.location_id.iter().map(name).collect::<Vec<_>>(),
            sample.value
        )
    };
    insta::assert_snapshot!(pprof.sample.iter().map(line).collect::<String>());
}
