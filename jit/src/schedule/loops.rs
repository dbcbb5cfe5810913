//! Applies a stage's directives to its loops, refusing those that could change a result.

use crate::error::Result;
use crate::ir::LoopKind;
use crate::lang::{Directive, FuncDef};
use crate::{Error, ErrorKind, Pipeline, RDom, Var, limits};

/// `Var(0)` and on are a func's dimensions. The vars of an update's reduction domain start here.
pub(crate) const FIRST_DOMAIN_VAR: u32 = limits::DIMENSIONS as u32;

/// A loop, or a former loop that has been split or fused into others. Every axis counts from 0.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// The var by which directives refer to it. The inner loops that `vectorize` and `unroll` make
    /// have none.
    pub(crate) var: Option<Var>,
    /// Its name in messages and in printed loop nests.
    pub(crate) label: String,
    pub(crate) kind: LoopKind,
    /// Whether its iterations may depend on one another, so that their order must be kept.
    pub(crate) is_ordered: bool,
    /// The product of the split factors that set its extent, however small the region is.
    factors: u64,
}

/// A split or a fuse, as a relation between three indices into [`Loops::axes`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Step {
    Split { whole: usize, outer: usize, inner: usize, factor: u32 },
    Fuse { inner: usize, outer: usize, whole: usize },
}

/// The loops of one stage, after its directives have been applied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Loops {
    /// Every axis: first one for each of `vars`, and then those that the steps made.
    pub(crate) axes: Vec<Axis>,
    /// The [`Op::Var`](crate::ir::Op::Var) number of each var that the stage loops over. `vars[i]`
    /// belongs to `axes[i]`.
    pub(crate) vars: Vec<u32>,
    /// The splits and fuses, in the order in which they were applied.
    pub(crate) steps: Vec<Step>,
    /// The axes that are loops, outermost first.
    pub(crate) order: Vec<usize>,
    /// Whether a last [`Block`](super::block::Block) that overhangs the region is moved back into
    /// it.
    pub(crate) has_blocks: bool,
    /// The stage's name, for error messages.
    name: String,
    is_update: bool,
}

impl Loops {
    pub(crate) fn new(pipeline: &Pipeline, def: &FuncDef, stage: usize) -> Result<Self> {
        let definition = &def.definitions[stage];
        let mut loops =
            Self { name: def.stage_name(stage), is_update: stage > 0, ..Self::default() };
        if def.external.is_some() {
            let refusal = loops.refuse(
                ErrorKind::Schedule,
                "an extern func has no loops to schedule",
                "`compute_at` a loop of its consumer",
            );
            return if definition.directives.is_empty() { Ok(loops) } else { Err(refusal) };
        }
        let domain = definition.domain.iter().flat_map(|&domain| {
            (0..pipeline.domains[domain.index].ranges.len())
                .map(move |dimension| RDom(domain).var(dimension))
        });
        let row = definition.row.as_ref().map(|row| FIRST_DOMAIN_VAR + row.dimension as u32);
        for (symbol, var) in (FIRST_DOMAIN_VAR..).zip(domain) {
            // A row has loops of its own, inside all of these.
            if row != Some(symbol) {
                loops.add_var(symbol, var, !pipeline.is_race_free(def, stage, var));
            }
        }
        for ((symbol, &var), _) in
            (0..).zip(&def.vars).zip(def.pure_dimensions(definition)).filter(|(_, pure)| *pure)
        {
            loops.add_var(symbol, var, false);
        }
        definition.directives.iter().try_for_each(|directive| loops.apply(directive))?;
        loops.check_lanes()?;
        Ok(loops)
    }

    /// Adds a loop over `var`, outside all the loops so far.
    fn add_var(&mut self, symbol: u32, var: Var, is_ordered: bool) {
        let axis = self.add_axis(Some(var), var.name.into(), is_ordered);
        self.vars.push(symbol);
        self.order.insert(0, axis);
    }

    fn add_axis(&mut self, var: Option<Var>, label: String, is_ordered: bool) -> usize {
        self.axes.push(Axis { var, label, kind: LoopKind::Serial, is_ordered, factors: 1 });
        self.axes.len() - 1
    }

    /// The axis of the loop at `index`, counted from the outermost.
    pub(crate) fn at(&self, index: usize) -> &Axis {
        &self.axes[self.order[index]]
    }

    pub(crate) fn position(&self, var: Var) -> Option<usize> {
        self.order.iter().position(|&axis| self.axes[axis].var == Some(var))
    }

    /// The index of the loop over lanes, or the number of loops if the stage is not vectorized.
    pub(crate) fn lanes_at(&self) -> usize {
        (0..self.order.len())
            .find(|&index| matches!(self.at(index).kind, LoopKind::Vector { .. }))
            .unwrap_or(self.order.len())
    }

    pub(crate) fn lanes(&self) -> Option<u8> {
        self.order.iter().find_map(|&axis| {
            if let LoopKind::Vector { lanes, .. } = self.axes[axis].kind {
                Some(lanes)
            } else {
                None
            }
        })
    }

    /// The step that made loops of `axis`, if it was split.
    pub(crate) fn split_of(&self, axis: usize) -> Option<Step> {
        self.steps
            .iter()
            .copied()
            .find(|step| matches!(*step, Step::Split { whole, .. } if whole == axis))
    }

    /// Whether the loop at `index` moves the var whose axis is `axis`.
    pub(crate) fn moves(&self, index: usize, axis: usize) -> bool {
        self.order[index] == axis
            || self.steps.iter().any(|&step| match step {
                Step::Split { whole, outer, inner, .. } => {
                    whole == axis && (self.moves(index, outer) || self.moves(index, inner))
                }
                Step::Fuse { inner, outer, whole } => {
                    [inner, outer].contains(&axis) && self.moves(index, whole)
                }
            })
    }

    /// Whether the loop over lanes is `axis`, or was split from it.
    pub(crate) fn lanes_come_from(&self, axis: usize) -> bool {
        match self.split_of(axis) {
            Some(Step::Split { outer, inner, .. }) => {
                self.lanes_come_from(outer) || self.lanes_come_from(inner)
            }
            _ => self.order.get(self.lanes_at()) == Some(&axis),
        }
    }

    fn refuse(&self, kind: ErrorKind, cause: impl Into<String>, mend: impl Into<String>) -> Error {
        kind.of(&self.name, cause, mend)
    }

    fn find(&self, var: Var) -> Result<usize> {
        self.position(var).ok_or_else(|| {
            let names: Vec<_> = self
                .order
                .iter()
                .rev()
                .filter_map(|&axis| self.axes[axis].var)
                .map(|var| var.name)
                .collect();
            self.refuse(
                ErrorKind::Schedule,
                format!("it has no loop `{var}`"),
                format!("use one of: {}", names.join(", ")),
            )
        })
    }

    /// Finds a loop whose iterations may run in any order.
    fn find_independent(&self, var: Var, how: &str) -> Result<usize> {
        let index = self.find(var)?;
        if self.at(index).is_ordered {
            let cause = format!(
                "running `{var}` {how} would race, because its iterations may touch the same point"
            );
            return Err(self.refuse(
                ErrorKind::Race,
                cause,
                "use one of the func's own vars, or write the update as a sum, a minimum or the like",
            ));
        }
        Ok(index)
    }

    fn apply(&mut self, directive: &Directive) -> Result<()> {
        match *directive {
            Directive::Split { var, outer, inner, factor } => drop(self.split(
                self.find(var)?,
                outer,
                Some(inner),
                factor,
                limits::COORDINATE as u32,
            )?),
            Directive::Fuse { inner, outer, fused } => self.fuse(inner, outer, fused)?,
            Directive::Reorder(ref vars) => self.reorder(vars)?,
            Directive::Parallel(var) => {
                let index = self.find_independent(var, "in parallel")?;
                self.axes[self.order[index]].kind = LoopKind::Parallel;
            }
            Directive::Vectorize(var, lanes) => {
                if self.lanes().is_some() {
                    return Err(self.refuse(
                        ErrorKind::Schedule,
                        "it is vectorized twice",
                        "vectorize one loop, and `unroll` the other",
                    ));
                }
                let inner = self.split(
                    self.find_independent(var, "in vectors")?,
                    var,
                    None,
                    lanes,
                    limits::LANES,
                )?;
                self.axes[inner].kind =
                    LoopKind::Vector { lanes: lanes as u8, may_repeat: !self.is_update };
                self.axes[inner].label = format!("{var}.lane");
            }
            Directive::Unroll(var, factor) => {
                let inner = self.split(self.find(var)?, var, None, factor, limits::UNROLLED)?;
                self.axes[inner].kind = LoopKind::Unrolled;
                self.axes[inner].label = format!("{var}.copy");
            }
        }
        if self.order.len() > limits::LOOP_DEPTH {
            return Err(self.refuse(
                ErrorKind::Limit,
                format!("it has more than {} loops", limits::LOOP_DEPTH),
                "split less",
            ));
        }
        let named = self.order.iter().filter_map(|&axis| self.axes[axis].var);
        match named.clone().find(|&var| named.clone().filter(|&other| other == var).count() > 1) {
            Some(var) => Err(self.refuse(
                ErrorKind::Schedule,
                format!("`{directive}` makes a second loop called `{var}`"),
                "use a new var",
            )),
            None => Ok(()),
        }
    }

    /// Splits the loop at `index` by `factor`, which may be at most `limit`. Returns the inner
    /// axis.
    fn split(
        &mut self,
        index: usize,
        outer: Var,
        inner: Option<Var>,
        factor: u32,
        limit: u32,
    ) -> Result<usize> {
        let whole = self.order[index];
        let Axis { kind, is_ordered, factors, .. } = self.axes[whole];
        if !(1..=limit).contains(&factor) {
            let cause = format!("`{}` is split by {factor}", self.axes[whole].label);
            return Err(self.refuse(
                ErrorKind::Limit,
                cause,
                format!("use a factor from 1 to {limit}"),
            ));
        }
        let outer = self.add_axis(Some(outer), outer.name.into(), is_ordered);
        let inner = self.add_axis(inner, inner.map_or("", |var| var.name).into(), is_ordered);
        self.axes[outer].kind = kind;
        self.axes[outer].factors = factors;
        self.axes[inner].factors = factor.into();
        self.steps.push(Step::Split { whole, outer, inner, factor });
        self.order.splice(index..=index, [outer, inner]);
        Ok(inner)
    }

    fn fuse(&mut self, inner: Var, outer: Var, fused: Var) -> Result<()> {
        let index = self.find(outer)?;
        let between =
            self.find(inner)?.checked_sub(index + 1).map(|count| &self.order[index + 1..][..count]);
        if between.is_none_or(|between| !between.is_empty()) {
            let cause =
                format!("`{inner}` is not directly inside `{outer}`, so they cannot be fused");
            let mend = format!(
                "`reorder([{inner}, {outer}])` first, and vectorize or unroll `{outer}` afterwards"
            );
            return Err(self.refuse(ErrorKind::Schedule, cause, mend));
        }
        let factors = self.at(index).factors * self.at(index + 1).factors;
        if factors > limits::FUSED_FACTORS {
            return Err(self.refuse(
                ErrorKind::Limit,
                format!(
                    "fusing `{inner}` and `{outer}` joins split factors that multiply to {factors}"
                ),
                format!("keep that to at most {}, or fuse the outer loops", limits::FUSED_FACTORS),
            ));
        }
        let (outer, inner) = (self.order[index], self.order[index + 1]);
        let whole = self.add_axis(
            Some(fused),
            fused.name.into(),
            self.axes[inner].is_ordered || self.axes[outer].is_ordered,
        );
        self.axes[whole].factors = factors;
        if !self.axes[whole].is_ordered
            && [inner, outer].iter().any(|&axis| self.axes[axis].kind == LoopKind::Parallel)
        {
            self.axes[whole].kind = LoopKind::Parallel;
        }
        self.steps.push(Step::Fuse { inner, outer, whole });
        self.order.splice(index..=index + 1, [whole]);
        Ok(())
    }

    fn reorder(&mut self, vars: &[Var]) -> Result<()> {
        let wanted = vars.iter().rev().map(|&var| self.find(var)).collect::<Result<Vec<_>>>()?;
        let mut places = wanted.clone();
        places.sort_unstable();
        if places.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(self.refuse(
                ErrorKind::Schedule,
                "`reorder` names a loop twice",
                "name each once",
            ));
        }
        let mut order = self.order.clone();
        places.iter().zip(&wanted).for_each(|(&place, &from)| order[place] = self.order[from]);
        let ordered = |order: &[usize]| {
            order.iter().copied().filter(|&axis| self.axes[axis].is_ordered).collect::<Vec<_>>()
        };
        if ordered(&order) != ordered(&self.order) {
            return Err(self.refuse(
                ErrorKind::Race,
                "reordering its reduction loops could change the result",
                "keep them in the domain's order",
            ));
        }
        self.order = order;
        Ok(())
    }

    /// Refuses a parallel loop inside the loop over lanes.
    fn check_lanes(&self) -> Result<()> {
        match (self.lanes_at()..self.order.len())
            .map(|index| self.at(index))
            .find(|axis| axis.kind == LoopKind::Parallel)
        {
            Some(axis) => Err(self.refuse(
                ErrorKind::Schedule,
                format!("the parallel loop `{}` is inside the vectorized one", axis.label),
                "`reorder` it outside first",
            )),
            None => Ok(()),
        }
    }

    /// Undoes the split that `vectorize` made, so that one "joined" loop stands for both the loop
    /// over vectors and the loop over lanes. Edges and tails then cost only their own points.
    ///
    /// Other funcs are computed in the first `used` loops, so both loops must be inside those.
    pub(crate) fn join_vector_loops(&mut self, used: usize) {
        let Some(&lane) = self.order.get(self.lanes_at()) else { return };
        let made_lanes = |step: &Step| matches!(*step, Step::Split { inner, .. } if inner == lane);
        let Some(place) = self.steps.iter().position(made_lanes) else { return };
        let Step::Split { whole, outer, factor: lanes, .. } = self.steps[place] else { return };
        // A tile one vector wide is better left as it is, so that its producers see a constant
        // size.
        let is_one_vector = |step: &Step| match *step {
            Step::Split { inner, factor, .. } => inner == whole && factor == lanes,
            Step::Fuse { .. } => false,
        };
        if used > 0 && self.steps.iter().any(is_one_vector) {
            return;
        }
        let Some(index) = self.order[..self.lanes_at()].iter().position(|&axis| axis == outer)
        else {
            return;
        };
        if index >= used
            && (index..self.order.len()).all(|index| self.at(index).kind != LoopKind::Parallel)
        {
            self.steps.remove(place);
            self.axes[whole].kind = self.axes[lane].kind;
            self.order[index] = whole;
            self.order.retain(|&axis| axis != lane);
        }
    }
}
