//! What limits a func: the time that each resource needs at its ceiling, against the time that was taken.

use stagelight::profile::{FuncStats, PipelineStats};

use super::ceilings::Ceilings;

/// A func's time is too uncertain to judge if its interval is wider than this fraction of it.
const MOST_MARGIN: f64 = 0.35;
/// The data of a pipeline's runs is in no one level if their sizes differ by more than this factor.
const MOST_SPREAD: u64 = 4;
/// Data within this factor of a cache's size may be in it, or may not.
const CACHE_DOUBT: f64 = 2.0;
/// A resource is the limit only if it needs this many times as long as any other.
const CLEAR_LEAD: f64 = 1.4;
const CACHE_LINE_BYTES: f64 = 64.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verdict {
    Arithmetic,
    Bandwidth,
    Lookups,
    PageFaults,
    Waiting,
    /// It cannot be told, for this reason.
    Unknown(&'static str),
}

impl std::fmt::Display for Verdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Arithmetic => f.write_str("arithmetic"),
            Self::Bandwidth => f.write_str("memory bandwidth"),
            Self::Lookups => f.write_str("lookups"),
            Self::PageFaults => f.write_str("page faults"),
            Self::Waiting => f.write_str("waiting"),
            Self::Unknown(why) => write!(f, "cannot tell: {why}"),
        }
    }
}

/// A func's rates for one core, which need no ceilings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rates {
    /// Its CPU time over all runs.
    nanos: f64,
    /// Its arithmetic, as operations on `f32` in a nanosecond.
    pub(crate) operations: f64,
    /// The bytes that it takes from its root buffers in a nanosecond; or, with none, all that it moves.
    pub(crate) bytes: f64,
    /// Whether it has such buffers. Otherwise its data was computed just before, and is in a cache.
    has_root_buffers: bool,
}

impl Rates {
    /// This is `None` if the func's arithmetic and bytes were not counted.
    pub(crate) fn of(func: &FuncStats) -> Option<Self> {
        let counters = &func.counters;
        let nanos = func.causes.cpu_time?.as_nanos() as f64;
        let moved = counters.bytes_loaded as f64 + counters.bytes_stored as f64;
        let has_root_buffers = counters.bytes_in_buffers > 0;
        let bytes =
            if has_root_buffers { moved.min(counters.bytes_in_buffers as f64) } else { moved };
        let operations = match counters.arithmetic_cost {
            0 => counters.operations as f64,
            cost => cost as f64 * func.details.lanes_used() as f64,
        };
        (nanos > 0.0 && operations + bytes > 0.0).then(|| Self {
            nanos,
            operations: operations / nanos,
            bytes: bytes / nanos,
            has_root_buffers,
        })
    }
}

/// The fraction of a func's CPU time that each resource would need at its ceiling.
#[derive(Clone, Debug)]
pub(crate) struct Usage {
    pub(crate) arithmetic: f64,
    /// If its data comes from the nearest level that is likely, and if from the furthest.
    pub(crate) bandwidth: [f64; 2],
    /// The names of those two levels, or the one name if they are the same.
    pub(crate) level: String,
    /// If nothing that it loads were ever cached nearer than the furthest level.
    worst_bandwidth: f64,
    lookups: f64,
    /// If it ran at the first ceiling that it meets, with full vectors.
    at_best: f64,
}

impl Usage {
    fn of(stats: &PipelineStats, func: &FuncStats, rates: Rates, ceilings: &Ceilings) -> Self {
        let counters = &func.counters;
        let threads = func.threads().unwrap_or(1.0).max(1.0);
        let bytes = if rates.has_root_buffers { working_set(stats) } else { scratch(stats) };
        let [near, far] =
            [bytes / CACHE_DOUBT, bytes * CACHE_DOUBT].map(|it| ceilings.level_for(it, threads));
        let moved = (counters.bytes_loaded as f64 + counters.bytes_stored as f64) / rates.nanos;
        let in_first_cache = moved / ceilings.levels[0].bandwidth_each(threads);
        let streamed = if rates.has_root_buffers { rates.bytes } else { 0.0 };
        let [from_near, from_far] =
            [near, far].map(|level| streamed / level.bandwidth_each(threads));
        let by_lane = counters.accesses_by_lane as f64 / rates.nanos;
        let lookups = by_lane * ceilings.lookup_nanos;
        let full_vectors = rates.operations / ceilings.lanes / ceilings.arithmetic;
        let cost = match counters.arithmetic_cost {
            0 => full_vectors,
            cost => cost as f64 / rates.nanos / ceilings.arithmetic,
        };
        let unavoidable_lookups = if func.details.has_lookups { lookups } else { 0.0 };
        Self {
            arithmetic: cost,
            bandwidth: [from_near.max(in_first_cache), from_far.max(in_first_cache)],
            level: match &near.name {
                _ if in_first_cache > from_far => ceilings.levels[0].name.clone(),
                name if *name == far.name => name.clone(),
                name => format!("{name} or {}", far.name),
            },
            worst_bandwidth: (moved + by_lane * CACHE_LINE_BYTES) / far.bandwidth_each(threads),
            lookups,
            at_best: full_vectors.max(from_near).max(in_first_cache).max(unavoidable_lookups),
        }
    }

    fn verdict(&self, func: &FuncStats) -> Verdict {
        let Self { arithmetic, bandwidth: [near, far], worst_bandwidth, lookups, .. } = *self;
        let leads =
            |own: f64, others: [f64; 2]| others.iter().all(|other| own >= CLEAR_LEAD * other);
        let has_many_lookups = func.details.has_lookups
            && func.counters.accesses_by_lane >= func.counters.points_computed / 2;
        if lookups >= 0.35 && leads(lookups, [arithmetic, near]) {
            Verdict::Lookups
        } else if arithmetic >= 0.3 && leads(arithmetic, [far, lookups]) {
            Verdict::Arithmetic
        } else if far >= 0.5 && leads(near.midpoint(far), [arithmetic, lookups]) {
            Verdict::Bandwidth
        } else if has_many_lookups && arithmetic < 0.15 && far < 0.5 {
            // Nothing else is busy, so its lookups are missing the caches or waiting for each other.
            Verdict::Lookups
        } else if arithmetic >= 0.04 && worst_bandwidth < 0.5 && lookups < arithmetic / 2.0 {
            // Memory cannot explain its time, so each operation is waiting for the one before.
            Verdict::Arithmetic
        } else if arithmetic.max(far).max(lookups) >= 0.3 {
            Verdict::Unknown("limits are close")
        } else {
            Verdict::Unknown("no ceiling is near")
        }
    }
}

/// An estimate of the bytes in a run's root buffers. A buffer between two funcs is counted by both.
fn working_set(stats: &PipelineStats) -> f64 {
    let each = || stats.funcs.iter().map(|func| func.counters.bytes_in_buffers as f64);
    each().fold(each().sum::<f64>() / 2.0, f64::max) / stats.runs.max(1) as f64
}

/// The bytes in the buffers of nested funcs. A client that does not say where its data is has none, and
/// then all that it moves in a run may be distinct.
fn scratch(stats: &PipelineStats) -> f64 {
    let funcs = || stats.funcs.iter();
    if funcs().any(|func| func.counters.bytes_in_buffers > 0) {
        return funcs()
            .filter(|func| func.parent.is_some())
            .map(|func| func.memory_peak as f64)
            .sum();
    }
    let moved =
        funcs().map(|func| func.counters.bytes_loaded as f64 + func.counters.bytes_stored as f64);
    moved.sum::<f64>() / stats.runs.max(1) as f64
}

/// One func, set against the ceilings.
#[derive(Clone, Debug)]
pub(crate) struct Judgement {
    pub(crate) verdict: Verdict,
    /// How many times faster it could be at most, without doing less work.
    pub(crate) gain: Option<f64>,
    pub(crate) usage: Option<Usage>,
}

/// Judges `func`. Without `ceilings`, only waiting can be told.
pub(crate) fn judge(
    stats: &PipelineStats,
    func: &FuncStats,
    ceilings: Option<&Ceilings>,
) -> Judgement {
    let without_usage = |verdict, gain| Judgement { verdict, gain, usage: None };
    let unknown = |why| without_usage(Verdict::Unknown(why), None);
    if func.samples == 0 || func.time_margin > func.time.mul_f64(MOST_MARGIN) {
        return unknown("too few samples");
    }
    let (Some(cpu_time), Some([running, ..])) = (func.causes.cpu_time, func.causes.fractions())
    else {
        return unknown("CPU time unknown");
    };
    if running < 0.6 {
        return without_usage(Verdict::Waiting, Some(running.recip()));
    }
    let Some(ceilings) = ceilings else { return unknown("no ceilings") };
    let faults = func.causes.page_faults.unwrap_or(0) as f64 * ceilings.fault_nanos;
    let in_faults = faults / cpu_time.as_nanos().max(1) as f64;
    let rates = Rates::of(func);
    let usage = rates.map(|rates| Usage::of(stats, func, rates, ceilings));
    let gain = usage.as_ref().map(|usage| usage.at_best.min(1.0).recip());
    let sizes = || stats.sizes.iter().filter_map(|class| class.size).flatten();
    let has_unlike_sizes =
        sizes().max().zip(sizes().min()).is_some_and(|(most, least)| most / MOST_SPREAD > least);
    match &usage {
        _ if in_faults >= 0.4 => Judgement { verdict: Verdict::PageFaults, gain, usage },
        None => unknown("its work is not counted"),
        Some(_) if has_unlike_sizes => unknown("runs differ in size"),
        Some(used) => Judgement { verdict: used.verdict(func), gain, usage },
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use stagelight::profile::FuncDetails;
    use stagelight::{Counters, FuncSpec, Pipeline, Simulation};

    use super::super::ceilings::Level;
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);
    const MILLION: u64 = 1_000_000;

    /// Judges a func that does `each` in every run of 10 ms, which passes as `pass` has it.
    fn judged(each: Counters, pass: fn(&Simulation, Duration)) -> (Verdict, Option<f64>) {
        let simulation = Simulation::new(1);
        let _current = simulation.profiler().make_current();
        let mut funcs = Pipeline::builder("judged");
        let details =
            FuncDetails { has_lookups: each.accesses_by_lane > 0, ..FuncDetails::default() };
        let func = funcs.func(FuncSpec::new("func").details(details));
        let work = funcs.tally([(func, each)]);
        let pipeline = funcs.build();
        for _ in 0..100 {
            let run = pipeline.start_in(func);
            run.count(work, 1);
            (0..10).for_each(|_| pass(&simulation, MILLISECOND));
        }
        let level = |name: &str, capacity, bandwidth| Level {
            name: name.into(),
            capacity,
            is_shared: false,
            bandwidth: [bandwidth; 2],
        };
        let ceilings = Ceilings {
            arithmetic: 10.0,
            lanes: 8.0,
            levels: vec![level("L1", 32 << 10, 200.0), level("memory", u64::MAX, 10.0)],
            lookup_nanos: 0.5,
            fault_nanos: 1000.0,
        };
        let stats = &simulation.profiler().snapshot().pipelines[0];
        let Judgement { verdict, gain, .. } = judge(stats, &stats.funcs[0], Some(&ceilings));
        (verdict, gain.map(|gain| (gain * 100.0).round() / 100.0))
    }

    fn work(million_operations: u64, megabytes: u64) -> Counters {
        Counters {
            operations: million_operations * MILLION,
            bytes_loaded: megabytes * MILLION,
            bytes_in_buffers: megabytes * MILLION,
            ..Counters::default()
        }
    }

    #[test]
    fn the_nearest_ceiling_is_the_limit_and_bounds_the_gain() {
        let running = |each| judged(each, Simulation::advance);
        assert_eq!(running(work(400, 1)), (Verdict::Arithmetic, Some(2.0)));
        assert_eq!(running(work(40, 80)), (Verdict::Bandwidth, Some(1.25)));
        let lookups = Counters { accesses_by_lane: 16 * MILLION, ..work(40, 1) };
        assert_eq!(running(lookups), (Verdict::Lookups, Some(1.25)));
    }

    #[test]
    fn waiting_and_faults_come_before_any_ceiling() {
        assert_eq!(judged(work(400, 1), Simulation::block).0, Verdict::Waiting);
        let faulting = |simulation: &Simulation, time| {
            simulation.fault(800);
            simulation.advance(time);
        };
        assert_eq!(judged(work(1, 1), faulting).0, Verdict::PageFaults);
    }

    #[test]
    fn where_it_cannot_tell_it_says_why() {
        let verdicts =
            [work(500, 60), work(1, 1), work(0, 0)].map(|each| judged(each, Simulation::advance).0);
        let reasons = ["limits are close", "no ceiling is near", "its work is not counted"];
        assert_eq!(verdicts, reasons.map(Verdict::Unknown));
    }
}
