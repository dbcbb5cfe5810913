//! The choices that every kind of stage has: lanes, short dimensions, strips, threads and reductions.

use super::nest::{Moves, Nest};
use crate::advice::access::{self, INLINE, bit};
use crate::ir::{Op, Uses};
use crate::lang::Directive;
use crate::scalar::Arith;
use crate::schedule::FIRST_DOMAIN_VAR;
use crate::tune::choices::Knob;
use crate::tune::draft::{CHANNELS, Draft, StageId};
use crate::tune::facts::{Span, extent};
use crate::tune::place::Site;
use crate::{RDom, Type, limits};

/// Each thread should have about this many tasks, so that they all end together.
pub(super) const TASKS_EACH: i64 = 8;
/// A dimension of at most this extent goes inside the loop over rows, so that it shares their producers.
pub(super) const SHORT: i64 = 16;
/// Vectors shorter than this lose more than they save by staying inside a block.
const SMALLEST_BLOCK: i64 = 8;

impl Draft<'_, '_> {
    /// If a stage reads in blocks along a dimension, as with `x / 8` or `x % 8`, the size of the smallest.
    fn block_size(&self, stage: StageId, dimension: usize) -> Option<i64> {
        let (graph, reads) = (&self.facts.graph, self.work[&stage].reads.values());
        let nodes =
            graph.reachable(reads.flatten().flatten().copied(), |node| node.uses.any(Uses::VARS));
        let sizes =
            nodes.into_iter().filter_map(|id| match (graph[id].op, &graph[id].operands[..]) {
                (Op::Index(Arith::Div | Arith::Rem), &[at, size])
                    if graph[at].op == Op::Var(dimension as u32) =>
                {
                    graph.as_int(size)
                }
                _ => None,
            });
        sizes.filter(|&size| size >= SMALLEST_BLOCK && size.count_ones() == 1).min()
    }

    pub(super) fn lanes(&mut self, stage: StageId, region: &[Span], dimension: usize) -> u32 {
        let row = extent(region[dimension]);
        let [narrowest, widest] = self.work[&stage].bits;
        let register = i64::from(self.facts.given.target.lanes_of(Type::int(narrowest, false)));
        let most = (row as u64).next_power_of_two().min(limits::LANES.into()) as i64;
        // Two registers at a time hide some latency, unless a wider type already takes several.
        let usual = if widest == narrowest && self.work[&stage].arithmetic < 30.0 {
            2 * register
        } else {
            register
        };
        // A vector that stays inside one block needs only broadcasts and dense loads.
        let usual = self.block_size(stage, dimension).map_or(usual, |size| size.min(usual));
        let options = [usual, register, 2 * register, 4 * register, register / 2]
            .map(|lanes| lanes.clamp(1, most));
        self.choices.choose((stage.0, Knob::Lanes), options) as u32
    }

    /// Divides the `others` of a stage's dimensions into those to unroll, those to put inside the loop over
    /// rows, and the rest. The first of the rest is that of the rows.
    pub(super) fn sort_dimensions(
        &mut self,
        stage: StageId,
        site: &Site,
        mut others: Vec<usize>,
    ) -> [Vec<usize>; 3] {
        let (func, whole) = (stage.0, self.facts.funcs[stage.0].region.clone());
        others.sort_by_key(|&it| extent(site.region[it]) == 1);
        let has_long = others.iter().any(|&it| extent(whole[it]) > SHORT);
        let is_short = |&it: &usize| {
            (2..=if has_long { SHORT } else { CHANNELS }).contains(&extent(whole[it]))
                && extent(site.region[it]) > 1
        };
        let (short, rest): (Vec<_>, Vec<_>) = others.into_iter().partition(is_short);
        let copies: i64 = short.iter().map(|&it| extent(site.region[it])).product();
        if short.is_empty() {
            return [Vec::new(), Vec::new(), rest];
        }
        let (work, bits) =
            (&self.work[&stage], short.iter().fold(0, |bits, &it| bits | bit(it as u32)));
        let is_shared = work.tested & bits != 0
            || short.contains(&0)
            || self.reads(work).iter().any(|read| !read.moves_with(bits));
        let (unrolled, inside, outside) = (0, 1, 2);
        let options = [unrolled].into_iter().filter(|_| copies <= 8 && is_shared).chain([inside]);
        let options =
            options.chain([unrolled].into_iter().filter(|_| copies <= 8)).chain([outside]);
        match self.choices.choose((func, Knob::Channels), options) {
            mode if mode == unrolled => {
                let schedule = &mut self.pipeline.funcs[func].schedule;
                for &it in short.iter().filter(|_| self.facts.funcs[func].is_output) {
                    schedule.expected[it] = Some((whole[it].0 as i32, extent(whole[it]) as i32));
                }
                [short, Vec::new(), rest]
            }
            mode if mode == inside => {
                // The range is then a constant for the producers, which may unroll it.
                let schedule = &mut self.pipeline.funcs[func].schedule;
                for &it in short.iter().filter(|&&it| {
                    self.facts.funcs[func].is_output && extent(whole[it]) <= CHANNELS
                }) {
                    schedule.expected[it] = Some((whole[it].0 as i32, extent(whole[it]) as i32));
                }
                [Vec::new(), short, rest]
            }
            _ => [Vec::new(), Vec::new(), [rest, short].concat()],
        }
    }

    /// The rows in a strip: as many as leave each thread enough tasks.
    pub(super) fn strip_rows(&mut self, func: usize, rows: i64, most: i64, multiple: i64) -> i64 {
        let tasks = TASKS_EACH * self.facts.given.threads as i64;
        let usual = (1 << (rows / tasks).max(1).ilog2()).min(most);
        let options = [usual, 2 * usual, usual / 2, 4 * usual, usual / 4, usual / 8]
            .map(|it| (it.max(1) + multiple - 1) / multiple * multiple);
        self.choices.choose((func, Knob::StripRows), options)
    }

    /// Makes the loop at `place` in the nest parallel, and further ones outside it until there are enough tasks.
    pub(super) fn share(&self, nest: &mut Nest, place: usize, region: &[Span]) {
        let mut tasks = 1;
        for &(var, moves, step) in &nest.loops[place..] {
            let Moves::Dimension(dimension) = moves else { continue };
            let trips = (extent(region[dimension]) + step - 1) / step;
            if trips > 1 && tasks < 2 * self.facts.given.threads as i64 {
                nest.directives.push(Directive::Parallel(var));
                tasks *= trips;
            }
        }
    }

    /// If the stage has a reduction that can be scheduled along its own vars, its domain and the bit of its
    /// first var.
    pub(super) fn reduction(&self, (func, stage): StageId) -> Option<(RDom, u64)> {
        let (pipeline, def) = (&self.facts.pipeline, self.def(func));
        let is_long = self.facts.funcs[func].stages[stage]
            .work
            .domains
            .iter()
            .any(|&(_, span)| extent(span) >= 32);
        let (domain, first, must_regroup) = match def.definitions[stage].domain {
            Some(domain) => (RDom(domain), bit(FIRST_DOMAIN_VAR), pipeline.can_factor(def, stage)?),
            None => access::inline_domain(pipeline, def)
                .filter(|_| stage == 0)
                .map(|(domain, must)| (domain, INLINE, must))?,
        };
        let has_room = def.vars.len() < limits::DIMENSIONS && def.types().count() < limits::TUPLE;
        (is_long && has_room && !must_regroup).then_some((domain, first))
    }

    /// Vectorizes a reduction along its first var, and shares it along its last if `is_shared`.
    pub(super) fn along_rows(&self, nest: &mut Nest, domain: RDom, is_shared: bool) {
        let ty =
            self.def(nest.stage.0).types().max_by_key(|ty| ty.bits()).expect("a func has a value");
        nest.directives
            .push(Directive::Vectorize(domain.x(), access::row_lanes(self.facts.given.target, ty)));
        let last = self.pipeline.domains[domain.0.index].ranges.len() - 1;
        nest.directives.extend(is_shared.then(|| Directive::Parallel(domain.var(last))));
    }
}
