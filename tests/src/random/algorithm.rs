//! Random algorithms.

use fastrand::Rng;
use stagelight_jit::{
    Edges, Expr, Func, Input, Param, Pipeline, RDom, Source, Type, Var, maximum, minimum,
    random_bits, select, sum,
};

use super::buffers::constant;
use super::operations::{TYPES, declare, operations};

const VARS: [Var; 3] = [Var::new("x"), Var::new("y"), Var::new("c")];

pub(super) struct Algorithm {
    pub(super) pipeline: Pipeline,
    /// Input `n` is called `i{n}`, and func `n` is `f{n}`. Only input 0 has its edges or size used.
    pub(super) inputs: Vec<(Input, Type, usize)>,
    pub(super) funcs: Vec<Described>,
    pub(super) outputs: Vec<Func>,
    /// A small `i32`.
    pub(super) small: Param,
    /// Funcs read one another only near their own point, so windows slide and nesting stays cheap.
    pub(super) is_local: bool,
}

pub(super) struct Described {
    pub(super) func: Func,
    pub(super) vars: Vec<Var>,
    pub(super) types: Vec<Type>,
    pub(super) is_extern: bool,
    pub(super) stages: Vec<DescribedStage>,
}

pub(super) struct DescribedStage {
    /// Innermost first, each with whether its order matters.
    pub(super) loops: Vec<(Var, bool)>,
    pub(super) reads: Vec<usize>,
    /// The vars that it reduces along, if it may do so in vectors and in parallel.
    pub(super) reduced: Vec<Var>,
}

impl Algorithm {
    pub(super) fn described(&self, func: Func) -> &Described {
        self.funcs.iter().find(|described| described.func == func).unwrap()
    }
}

struct Generator<'a> {
    rng: &'a mut Rng,
    algorithm: Algorithm,
    /// A small `i32`, and a parameter of any type.
    params: (Param, Param),
    reads: Vec<usize>,
}

pub(super) fn generate(rng: &mut Rng) -> Algorithm {
    let mut pipeline = Pipeline::new("random");
    let params = (pipeline.param("small", rng.i32(-2..5)), pipeline.param("any", rng.f32() * 9.0));
    pipeline.fuse_multiply_adds(rng.u8(..3) == 0);
    let algorithm = Algorithm {
        pipeline,
        inputs: Vec::new(),
        funcs: Vec::new(),
        outputs: Vec::new(),
        small: params.0,
        is_local: rng.bool(),
    };
    let mut generator = Generator { rng, algorithm, params, reads: Vec::new() };
    (0..generator.rng.usize(2..4)).for_each(|_| generator.input());
    // Far reads make regions grow quickly from one func to the next.
    let most = if generator.algorithm.is_local { 5 } else { 3 };
    (0..generator.rng.usize(1..=most)).for_each(|_| generator.func());
    let Generator { mut algorithm, rng, .. } = generator;
    let last = algorithm.funcs.len() - 1;
    let also = Some(rng.usize(..=last)).filter(|&also| also < last && rng.u8(..8) == 0);
    algorithm.outputs =
        [last].into_iter().chain(also).map(|func| algorithm.funcs[func].func).collect();
    algorithm
}

impl Generator<'_> {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn input(&mut self) {
        let (ty, dimensions) = (self.pick(&TYPES), self.rng.usize(1..4));
        let name = format!("i{}", self.algorithm.inputs.len());
        let input = declare(&mut self.algorithm.pipeline, &name, ty, dimensions);
        self.algorithm.inputs.push((input, ty, dimensions));
    }

    fn domain(&mut self, most_dimensions: usize) -> (RDom, Vec<Var>) {
        let dimensions = self.rng.usize(1..=most_dimensions);
        let range = |_| match self.rng.u8(..8) {
            0 => (Expr::from(0), self.params.0.expr()),
            1 => (Expr::from(-2), self.algorithm.inputs[0].0.extent(0).min(5)),
            2 if dimensions == 1 => (Expr::from(0), Expr::from(35)),
            _ => (self.rng.i32(-2..2).into(), self.rng.i32(1..5).into()),
        };
        let ranges: Vec<_> = (0..dimensions).map(range).collect();
        let domain = self.algorithm.pipeline.rdom(ranges);
        (domain, (0..dimensions).map(|dimension| domain.var(dimension)).collect())
    }

    fn restrict(&mut self, domain: RDom, vars: &[Var]) {
        if self.one_in(3) {
            let predicate = self.expr(Type::Bool, vars, 1);
            self.algorithm.pipeline.restrict(domain, predicate);
        }
    }

    fn func(&mut self) {
        let (name, vars) = (
            format!("f{}", self.algorithm.funcs.len()),
            VARS[..self.pick(&[1, 2, 2, 2, 3])].to_vec(),
        );
        let is_extern = self.one_in(16);
        let types: Vec<Type> = if is_extern {
            vec![Type::I32]
        } else {
            (0..self.pick(&[1, 1, 1, 1, 2])).map(|_| self.pick(&TYPES)).collect()
        };
        let func = if is_extern {
            self.extern_func(name, &vars)
        } else {
            let values: Vec<Expr> = types.iter().map(|&ty| self.definition(ty, &vars)).collect();
            self.algorithm.pipeline.func(name, &vars, values)
        };
        let mut stages = vec![DescribedStage {
            loops: vars.iter().filter(|_| !is_extern).map(|&var| (var, false)).collect(),
            reads: std::mem::take(&mut self.reads),
            reduced: Vec::new(),
        }];
        while !is_extern && stages.len() < 3 && self.one_in(3) {
            let update = if self.one_in(3) { Self::reduction } else { Self::update };
            stages.push(update(self, func, &vars, &types));
        }
        self.algorithm.funcs.push(Described { func, vars, types, is_extern, stages });
    }

    /// Hashes its coordinates, and if it can, the points of the func before it on either side.
    fn extern_func(&mut self, name: String, vars: &[Var]) -> Func {
        let source = self
            .algorithm
            .funcs
            .last()
            .filter(|last| last.types == [Type::I32] && last.vars == vars);
        self.reads.extend(source.map(|_| self.algorithm.funcs.len() - 1));
        let near = |func: Func, step: i32| {
            func.at([vars[0] + step]
                .into_iter()
                .chain(vars[1..].iter().map(|var| var.expr()))
                .collect::<Vec<_>>())
        };
        let reads: Vec<Expr> =
            source.iter().flat_map(|source| [-1, 1].map(|step| near(source.func, step))).collect();
        self.algorithm.pipeline.extern_func::<i32>(name, vars, reads, |call, mut output| {
            let source = call.input::<i32>(0).ok();
            output.fill_with(|at| {
                let near = |step: i32| {
                    source.as_ref().map_or(0, |source| {
                        *source.get(&[&[at[0] + step], &at[1..]].concat()).unwrap()
                    })
                };
                at.iter()
                    .fold(near(-1) ^ near(1), |hash, &at| hash.wrapping_mul(31).wrapping_add(at))
            });
            Ok(())
        })
    }

    /// Always reads the latest func, so that pipelines are long.
    fn definition(&mut self, ty: Type, vars: &[Var]) -> Expr {
        let source = self.algorithm.funcs.len().checked_sub(1);
        let depth = self.rng.u32(..4);
        let (latest, rest, more) = (
            self.read(source, vars, 2).cast_to(ty),
            self.expr(ty, vars, depth),
            self.read(source, vars, 0).cast_to(ty),
        );
        if ty == Type::Bool { latest ^ rest ^ more } else { latest + rest - more }
    }

    fn update(&mut self, func: Func, own: &[Var], types: &[Type]) -> DescribedStage {
        let (domain, rvars) = self.domain(2);
        let pure: Vec<Var> = own.iter().copied().filter(|_| self.rng.u8(..4) > 0).collect();
        let vars = [&rvars[..], &pure].concat();
        // Each coordinate comes with whether it is the domain's first var alone.
        let place = |generator: &mut Self| -> (Vec<Expr>, Vec<bool>) {
            let mut coordinate = |var: &Var| match pure.contains(var) {
                true => (var.expr(), false),
                false if generator.rng.u8(..3) > 0 => (rvars[0].expr(), true),
                false => (generator.coordinate(&rvars, 0, 1), false),
            };
            own.iter().map(&mut coordinate).unzip()
        };
        let ((at, is_alone), elsewhere) = (place(self), place(self));
        let (from, is_alone_too) =
            if self.rng.bool() { (at.clone(), is_alone.clone()) } else { elsewhere };
        // Then each of its values has points of its own, so it may be parallel or vectorised.
        let is_independent =
            is_alone.iter().zip(is_alone_too).any(|(&written, read)| written && read);
        let is_ordered = |var: &Var| rvars.contains(var) && !(is_independent && *var == rvars[0]);
        let values = (0..types.len()).map(|part| {
            let (ty, old) = (types[part], func.part(self.rng.usize(..types.len()), from.clone()));
            let mention = rvars[0].expr().cast_to(ty);
            let new =
                self.pick(&operations(ty))(&old.cast_to(ty), &self.expr(ty, &vars, 2), &mention);
            if ty == Type::Bool { new ^ mention } else { new + mention }
        });
        let values: Vec<Expr> = values.collect();
        self.restrict(domain, &vars);
        self.algorithm.pipeline.update(func, at, values);
        DescribedStage {
            loops: vars.iter().map(|var| (*var, is_ordered(var))).collect(),
            reads: std::mem::take(&mut self.reads),
            reduced: Vec::new(),
        }
    }

    /// An update that folds terms into each part, or searches for the best value of the first.
    fn reduction(&mut self, func: Func, own: &[Var], types: &[Type]) -> DescribedStage {
        let (domain, rvars) = self.domain(2);
        let pure = &own[usize::from(self.one_in(4))..];
        let vars = [&rvars[..], pure].concat();
        let mut at = Vec::from_iter(own.iter().map(|var| var.expr()));
        if pure != own {
            at[0] = (self.expr(Type::U8, &rvars, 1) % 3).cast::<i32>() + rvars[0] % 2;
        }
        let old = |part: usize| func.part(part, at.clone());
        let mut term = |ty: Type| {
            let (term, mention) = (self.expr(ty, &vars, 1), (rvars[0] / 3).cast_to(ty));
            if ty == Type::Bool { term ^ mention } else { term + mention }
        };
        let terms = Vec::from_iter(types.iter().map(|&ty| term(ty)));
        let mut values = Vec::new();
        if types[0] != Type::Bool && self.one_in(3) {
            let tests: [fn(&Expr, Expr) -> Expr; 4] = [Expr::lt, Expr::le, Expr::gt, Expr::ge];
            let is_better = self.pick(&tests)(&terms[0], old(0));
            values.extend(
                terms.iter().enumerate().map(|(part, new)| select(&is_better, new, old(part))),
            );
        } else {
            let folds: [fn(Expr, &Expr) -> Expr; 8] = [
                |a, b| a + b,
                |a, b| a - b * b,
                |a, b| b * a,
                |a, b| a.min(b),
                |a, b| b.max(a),
                |a, b| a & b,
                |a, b| a | b,
                |a, b| a ^ b,
            ];
            for (part, term) in terms.iter().enumerate() {
                let (first, end) = match term.ty() {
                    Type::Bool => (5, 8),
                    ty => (0, if ty.is_float() { 5 } else { 8 }),
                };
                values.push(self.pick(&folds[first..end])(old(part), term));
            }
            self.algorithm.pipeline.regroup(domain);
        }
        self.restrict(domain, &vars);
        self.algorithm.pipeline.update(func, at, values);
        // A regrouped row has no loop to schedule.
        let loops = vars[1..].iter().map(|var| (*var, rvars.contains(var))).collect();
        DescribedStage { loops, reads: std::mem::take(&mut self.reads), reduced: rvars }
    }

    fn coordinate(&mut self, vars: &[Var], dimension: usize, depth: u32) -> Expr {
        let own: Vec<Var> = vars.iter().copied().filter(|var| VARS.contains(var)).collect();
        let var = if own.is_empty() || self.one_in(8) {
            self.pick(vars)
        } else {
            own[dimension % own.len()]
        };
        let offset = self.rng.i32(-2..3);
        match self.rng.u8(..32) {
            0 | 1 => var * self.rng.i32(2..5) + offset,
            2..=4 => (var + offset) / self.pick(&[2, 2, 3, 4, -2]),
            5 => (var + offset) % self.pick(&[2, 3, 8]),
            6 => offset - var,
            7 => offset.into(),
            8..=10 => var + self.pick(vars),
            11 => var + self.params.0,
            12 => var.expr().clamp(self.rng.i32(-3..3), self.rng.i32(2..40)),
            13 => select(var.expr().lt(self.rng.i32(0..9)), var + offset, var >> 1),
            14 => (var + offset) / self.params.0,
            15 => var * self.params.0,
            16 | 17 if depth > 0 => self.expr(Type::I32, vars, depth - 1).clamp(-2, 6) + offset,
            18 if depth > 0 => var + (self.expr(Type::U8, vars, depth - 1) % 3).cast::<i32>(),
            19 => (((var + offset).cast::<f32>() * 0.7).cast::<i32>() + offset).clamp(-3, 40),
            20 => {
                ((var.cast::<f32>() + 0.5) * self.params.0.expr().cast::<f32>() / 2.3)
                    .floor()
                    .cast::<i32>()
                    + offset
            }
            22 => (var + offset).abs(),
            23 => var ^ self.pick(&[1, 3, -2]),
            24 => (var & self.pick(&[-2, -8, 7])) | self.rng.i32(0..2),
            // Tables of one register up to more than fit.
            21 if depth > 0 && dimension == 0 => {
                let last = self.pick(&[15, 31, 63, 100, 255]);
                self.expr(Type::U8, vars, depth - 1).cast::<i32>().min(last)
            }
            _ => var + offset,
        }
    }

    /// Reads func number `func`, or else an input.
    fn read(&mut self, func: Option<usize>, vars: &[Var], depth: u32) -> Expr {
        let (source, dimensions, part, ty) = match func {
            Some(func) => {
                self.reads.push(func);
                let part = self.rng.usize(..self.algorithm.funcs[func].types.len());
                let described = &self.algorithm.funcs[func];
                (Source::Func(described.func), described.vars.len(), part, described.types[part])
            }
            None => {
                let (input, ty, dimensions) = self.pick(&self.algorithm.inputs.clone());
                (Source::Input(input), dimensions, 0, ty)
            }
        };
        let is_tuple = func.is_some_and(|func| self.algorithm.funcs[func].types.len() > 1);
        let is_local = self.algorithm.is_local && func.is_some();
        let at = (0..dimensions).map(|dimension| match VARS[dimension] {
            _ if !is_local => self.coordinate(vars, dimension, depth),
            var if !vars.contains(&var) => self.rng.i32(0..2).into(),
            // The same for all reads of one func, as in a pyramid.
            var if func == Some(1) => (var + self.rng.i32(-1..2)) / 2,
            var if func == Some(2) => var * 2 + self.rng.i32(-1..2),
            var => var + self.rng.i32(-2..3),
        });
        let at: Vec<Expr> = at.collect();
        let outside = constant(self.rng, ty);
        let edges = self.pick(&[
            Edges::Clamp,
            Edges::Clamp,
            Edges::Mirror,
            Edges::Wrap,
            Edges::Constant(outside),
        ]);
        match source {
            Source::Input(input) if input != self.algorithm.inputs[0].0 => input.at(at),
            Source::Input(input) => self.algorithm.pipeline.extend(input, edges).at(at),
            Source::Func(func) if is_local && self.one_in(10) => self
                .algorithm
                .pipeline
                .extend_within(func, [(-3, 9), (0, 7)].into_iter().take(dimensions), Edges::Clamp)
                .part(part, at),
            // The constant outside has the type of this part, which another part may not have.
            Source::Func(func) if !is_local && !is_tuple && self.one_in(10) => {
                self.algorithm.pipeline.extend_within(func, [(1, 17)], edges).part(part, at)
            }
            Source::Func(func) => func.part(part, at),
        }
    }

    fn expr(&mut self, ty: Type, vars: &[Var], depth: u32) -> Expr {
        let funcs = self.algorithm.funcs.len();
        match self.rng.u8(if depth == 0 { 0..8 } else { 0..32 }) {
            0 | 1 => constant(self.rng, ty),
            2 => self.coordinate(vars, 0, 0).cast_to(ty),
            3 => self.pick(&[self.params.0, self.params.1]).expr().cast_to(ty),
            4..=8 => {
                let func = (funcs > 0 && self.rng.bool()).then(|| self.rng.usize(..funcs));
                self.read(func, vars, depth).cast_to(ty)
            }
            9..=14 => {
                let other = self.pick(&TYPES);
                self.expr(other, vars, depth - 1).cast_to(ty)
            }
            15 => {
                let [a, b] = [(); 2].map(|()| self.coordinate(vars, 0, 0));
                select(
                    if self.rng.bool() { a.le(b) } else { a.eq(1) },
                    self.expr(ty, vars, depth - 1),
                    self.expr(ty, vars, depth - 1),
                )
            }
            18 => {
                let is_on = self.params.0.expr().gt(self.rng.i32(0..3));
                select(is_on, self.expr(ty, vars, depth - 1), self.expr(ty, vars, depth - 1))
            }
            19 if depth == 1 => random_bits(vars.to_vec()).reinterpret::<i32>().cast_to(ty),
            16 => select(
                self.expr(Type::Bool, vars, depth - 1),
                self.expr(ty, vars, depth - 1),
                self.expr(ty, vars, depth - 1),
            ),
            17 if ty != Type::Bool && depth > 1 => {
                let (domain, rvars) = self.domain(2);
                let vars = [vars, &rvars].concat();
                self.restrict(domain, &vars);
                self.pick(&[sum, minimum, maximum])(domain, self.expr(ty, &vars, depth - 1))
            }
            _ => {
                let [a, b, c] = [(); 3].map(|()| self.expr(ty, vars, depth - 1));
                self.pick(&operations(ty))(&a, &b, &c)
            }
        }
    }
}
