//! The rule for which funcs are inlined: those that are cheaper to compute again than to store and load.

use std::collections::BTreeSet;

use super::choices::Knob;
use super::draft::{CHANNELS, Draft, StageId};
use super::facts::{LOOKUP, Source, Work, extent, is_lookup, points};
use crate::advice::access::{bit, vars_of};
use crate::ir::{Memo, Op, Uses};

/// A store costs about this many additions, with the loop that it needs.
const STORE: f64 = 3.0;
/// Work in a loop that cannot be vectorized costs about this many times as much.
const SCALAR: f64 = 6.0;
/// A func is not inlined if that would make more copies of what it reads than this.
const MOST_COPIES: usize = 400;
/// A region with an extent like this comes from a coordinate that has no useful bound.
const UNBOUNDED: i64 = 1 << 26;

impl Draft<'_, '_> {
    /// Decides whether `func` is inlined, and if so adds its work to that of the stages that read it.
    pub(super) fn inline(&mut self, func: usize) -> bool {
        let hosts = self.hosts.get(&func).cloned().unwrap_or_default();
        let own = self.facts.funcs[func].clone();
        let is_inlined = match self.def(func).schedule.compute {
            _ if own.needs_loops => false,
            compute if own.is_kept => compute.is_none(),
            _ if own.region.iter().any(|&span| extent(span) > UNBOUNDED)
                || points(&own.region) > 1e11 =>
            {
                true
            }
            _ => self.choose_to_inline(func, &hosts),
        };
        if is_inlined {
            hosts.into_iter().for_each(|host| self.add_to(host, func, &own.stages[0].work));
        } else {
            for (stage, facts) in own.stages.into_iter().enumerate() {
                self.note_reads((func, stage), &facts.work);
                self.work.insert((func, stage), facts.work);
            }
        }
        is_inlined
    }

    fn note_reads(&mut self, host: StageId, work: &Work) {
        for source in work.reads.keys() {
            if let Source::Func(func) = *source {
                self.hosts.entry(func).or_default().insert(host);
            }
        }
    }

    fn choose_to_inline(&mut self, func: usize, hosts: &BTreeSet<StageId>) -> bool {
        let own = self.facts.funcs[func].clone();
        let work = &own.stages[0].work;
        let reads: usize = work.reads.values().map(BTreeSet::len).sum();
        let copies = hosts
            .iter()
            .map(|host| self.work[host].reads[&Source::Func(func)].len())
            .max()
            .unwrap_or(0);
        if copies > 1 && copies * reads.max(work.arithmetic as usize / 8) > MOST_COPIES {
            return false;
        }
        let uses: f64 =
            hosts.iter().map(|&host| self.uses_by(host, func)).sum::<f64>() / points(&own.region);
        let (graph, width) = (&self.facts.graph, own.bytes / 4.0);
        let each = work.arithmetic + work.loads(graph);
        // Where it is looked up, whatever it reads is looked up too.
        let is_looked_up = hosts.iter().any(|host| {
            self.work[host].reads[&Source::Func(func)].iter().any(|read| is_lookup(graph, read))
        });
        let (load, inlined) = if is_looked_up {
            (LOOKUP, work.arithmetic + LOOKUP * reads as f64)
        } else {
            (width, each)
        };
        // With readers in several places, it would probably go through memory.
        let store = if hosts.len() > 1 && points(&own.region) * own.bytes > 1e6 {
            3.0 * STORE
        } else {
            STORE
        };
        let is_cheaper = uses * inlined <= each + width * store + uses * load;
        // The consumer of a matrix product has the loop over its tiles, and so should do little else.
        let holds_tiles =
            self.product_under(func, work).is_some() && (hosts.len() > 1 || uses > 1.5);
        let is_row_sum = work.domains.iter().any(|&(_, span)| extent(span) > 64);
        self.choices.flag((func, Knob::Inline), is_cheaper && !holds_tiles && !is_row_sum)
    }

    /// How many times `host` would evaluate `func` in a call, counted as evaluations in whole vectors.
    fn uses_by(&self, host: StageId, func: usize) -> f64 {
        let (facts, work) = (&self.facts.funcs[host.0], &self.work[&host]);
        let (pure, long) = (self.pure_dimensions(host), self.long_dimension(host.0));
        let is_scalar = facts.stages[host.1].scatters || (host.1 > 0 && pure.is_empty());
        let each = work.reads[&Source::Func(func)].iter().map(|read| {
            let vars = vars_of(&self.facts.graph, read.iter().copied());
            // Unrolled channels share a value, and one that is the same along a row is hoisted.
            let shared = pure.iter().filter(|&&it| vars & bit(it as u32) == 0).map(|&it| {
                match extent(facts.region[it]) {
                    channels @ ..=CHANNELS => channels,
                    row if Some(it) == long && host.1 == 0 => (row / 8).max(1),
                    _ => 1,
                }
            });
            work.terms(&self.facts.graph, read) / shared.product::<i64>() as f64
        });
        each.sum::<f64>()
            * self.iterations(host, &facts.region)
            * if is_scalar { SCALAR } else { 1.0 }
    }

    /// Replaces the reads of `func` in `host` by its `work`.
    fn add_to(&mut self, host: StageId, func: usize, work: &Work) {
        self.note_reads(host, work);
        let (graph, into) =
            (&mut self.facts.graph, self.work.get_mut(&host).expect("hosts come first"));
        for point in into.reads.remove(&Source::Func(func)).unwrap_or_default() {
            let memo = &mut Memo::default();
            let value_of = |op: Op| {
                if let Op::Var(var) = op { point.get(var as usize).copied() } else { None }
            };
            for (source, reads) in &work.reads {
                let moved = reads.iter().map(|read| {
                    Vec::from_iter(
                        read.iter().map(|&at| graph.substitute(at, memo, Uses::VARS, value_of)),
                    )
                });
                into.reads.entry(*source).or_default().extend(moved);
            }
            into.arithmetic += work.arithmetic * into.terms(graph, &point);
            let tested = (0..point.len()).filter(|&it| work.tested & bit(it as u32) != 0);
            into.tested |= vars_of(graph, tested.map(|dimension| point[dimension]));
        }
        into.domains
            .extend(Vec::from_iter(work.domains.iter().filter(|it| !into.domains.contains(it))));
        into.bits = [into.bits[0].min(work.bits[0]), into.bits[1].max(work.bits[1])];
    }
}
