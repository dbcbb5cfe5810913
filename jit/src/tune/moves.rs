//! Other schedules to try. Most trials go to the funcs that the profile says take the time.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use stagelight::profile::PipelineStats;

use super::choices::{Choices, Decision, Knob};
use super::facts::{Facts, FuncFacts, Source};
use crate::Pipeline;
use crate::advice::Edit;
use crate::lang::Directive;

/// Every func gets at least this share of the trials, since the profile may have missed it.
const LEAST_WEIGHT: f64 = 0.01;

/// Overrides to try together.
pub(super) type Move = Vec<(Decision, i64)>;

pub(super) struct Moves {
    random: Rng,
    /// The share of the time of each func of the pipeline. An inlined func has that of its hosts.
    weights: Vec<f64>,
    tried: BTreeSet<Move>,
}

impl Moves {
    pub(super) fn new(funcs: usize) -> Self {
        Self {
            random: Rng::with_seed(1),
            weights: vec![LEAST_WEIGHT; funcs],
            tried: BTreeSet::new(),
        }
    }

    pub(super) fn one_in(&mut self, chances: u8) -> bool {
        self.random.u8(..chances) == 0
    }

    /// Takes the weights from a profile of `pipeline`.
    pub(super) fn follow(&mut self, pipeline: &Pipeline, profile: &PipelineStats) {
        let mut shares = BTreeMap::<&str, f64>::new();
        for row in &profile.funcs {
            let own = row.name.split(".update(").next().unwrap_or_default();
            let hosted = row.details.inlined.iter().map(|it| (&*it.name, 0.5));
            // A func's loops also decide how its producers run.
            let around = row.parent.map(|parent| (&*profile.funcs[parent].name, 0.5));
            for (name, part) in [(own, 1.0)].into_iter().chain(hosted).chain(around) {
                *shares.entry(name).or_default() += part * profile.share(row.time);
            }
        }
        for (weight, def) in self.weights.iter_mut().zip(&pipeline.funcs) {
            let namesakes = pipeline.funcs.iter().filter(|other| other.name == def.name).count();
            *weight =
                shares.get(&*def.name).map_or(0.0, |share| share / namesakes as f64) + LEAST_WEIGHT;
        }
    }

    fn weight(&self, func: usize) -> f64 {
        self.weights.get(func).copied().unwrap_or(LEAST_WEIGHT)
    }

    /// Picks one of `options` at random, in proportion to its weight.
    fn pick<T>(&mut self, mut options: Vec<(f64, T)>) -> Option<T> {
        let mut left = self.random.f64() * options.iter().map(|(weight, _)| weight).sum::<f64>();
        let place = options.iter().position(|(weight, _)| {
            left -= weight;
            left <= 0.0
        });
        place.map(|place| options.swap_remove(place).1)
    }

    /// Each other option of each decision, for one func and for all that are like it, with its weight.
    fn neighbours(&self, facts: &Facts<'_>, choices: &Choices) -> Vec<(f64, Move)> {
        let mut moves = Vec::new();
        for (&(func, knob), options) in &choices.offered {
            let is_like = |other: usize| {
                let ([a, b], [c, d]) = (
                    [func, other].map(|it| &facts.pipeline.funcs[it]),
                    [func, other].map(|it| &facts.funcs[it]),
                );
                let shape = |it: &FuncFacts| {
                    (
                        it.stages.len(),
                        Vec::from_iter(it.stages[0].work.reads.iter().map(|(source, reads)| {
                            (matches!(source, Source::Func(_)), reads.len())
                        })),
                    )
                };
                a.vars == b.vars
                    && (knob == Knob::VectorDimension
                        || (a.types().eq(b.types()) && shape(c) == shape(d)))
            };
            let like =
                Vec::from_iter(facts.order.iter().copied().filter(|&other| {
                    choices.offered.contains_key(&(other, knob)) && is_like(other)
                }));
            for (rank, &option) in options.iter().enumerate().skip(1) {
                let promise = if matches!(knob, Knob::Inline | Knob::Place | Knob::Channels) {
                    1.5
                } else {
                    1.0
                } / (rank as f64).sqrt();
                moves.push((
                    promise * self.weight(func) / like.len() as f64,
                    vec![((func, knob), option)],
                ));
                if like.len() > 1 {
                    moves.push((
                        promise * self.weight(func),
                        like.iter().map(|&it| ((it, knob), option)).collect(),
                    ));
                }
            }
        }
        moves
    }

    /// A change to the decisions. Once each has been tried alone, they are tried again, in twos and threes too.
    pub(super) fn next(&mut self, facts: &Facts<'_>, choices: &Choices) -> Move {
        let all = self.neighbours(facts, choices);
        let new = Vec::from_iter(all.iter().filter(|(_, it)| !self.tried.contains(it)).cloned());
        // What is left may be only for funcs that take no time.
        let [left, whole] =
            [&new, &all].map(|moves| moves.iter().map(|(weight, _)| weight).sum::<f64>());
        if self.random.f64() * whole < 8.0 * left
            && let Some(picked) = self.pick(new)
        {
            self.tried.insert(picked.clone());
            return picked;
        }
        (0..self.random.usize(1..=3))
            .flat_map(|_| self.pick(all.clone()).unwrap_or_default())
            .collect()
    }

    /// Changes one number in the directives of `pipeline`, but for those of the `kept` funcs.
    pub(super) fn tweak(&mut self, pipeline: &Pipeline, kept: &[usize]) -> Option<Edit> {
        let mut options = Vec::new();
        for def in pipeline.funcs.iter().filter(|def| !kept.contains(&def.func.handle.index)) {
            for (stage, definition) in def.definitions.iter().enumerate() {
                options.extend(
                    definition
                        .directives
                        .iter()
                        .map(|it| (self.weight(def.func.handle.index), (def.stage(stage), it))),
                );
            }
        }
        options.retain(|(_, (_, it))| {
            matches!(it, Directive::Split { .. } | Directive::Vectorize(..) | Directive::Unroll(..))
        });
        let (stage, old) = self.pick(options)?;
        let mut new = old.clone();
        if let Directive::Split { factor, .. }
        | Directive::Vectorize(_, factor)
        | Directive::Unroll(_, factor) = &mut new
        {
            let (up, down) = [(2, 1), (1, 2), (3, 2), (3, 4)]
                [self.random.usize(..if *factor >= 16 { 4 } else { 2 })];
            *factor = (factor.saturating_mul(up) / down).max(1);
        }
        Some(Edit::Replace(stage, old.clone(), vec![new]))
    }
}
