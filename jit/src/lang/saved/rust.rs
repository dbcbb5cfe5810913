//! A schedule as a Rust function.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::formula::{Formula, Term};
use super::{FuncEntry, Identity, Level, Name, PipelineSchedule, SourceRef};
use crate::Type;
use crate::lang::Directive;

const WIDTH: usize = 100;
/// Words that a variable cannot be called: Rust's own, and those that the function uses.
const TAKEN: &str = "p select _ as async await break const continue crate dyn else enum extern false fn for gen if impl in \
    let loop match mod move mut pub ref return self static struct super trait true try type unsafe use where while \
    abstract become box do final macro override priv typeof unsized virtual yield";

/// Something that the code needs a variable for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Thing {
    Func(usize),
    Input(usize),
    Param(usize),
    Domain(usize),
    Var(String),
    /// A term of a formula that is used several times.
    Shared(usize),
}

/// Writes statements, and names the things that they use.
struct Printer<'a> {
    schedule: &'a PipelineSchedule,
    names: BTreeMap<Thing, String>,
    taken: BTreeSet<String>,
    /// Each statement, as a start and the methods that are called on that.
    statements: Vec<(String, Vec<String>)>,
}

impl<'a> Printer<'a> {
    fn of(schedule: &'a PipelineSchedule) -> Self {
        let taken = TAKEN.split_whitespace().map(String::from).collect();
        let mut printer = Self { schedule, names: BTreeMap::new(), taken, statements: Vec::new() };
        let funcs = || schedule.funcs.iter().enumerate();
        for (place, entry) in funcs() {
            let Identity::Wrapper { source, consumers } = &entry.is else { continue };
            let consumers =
                Vec::from_iter(consumers.iter().map(|&it| printer.name(Thing::Func(it))))
                    .join(", ");
            let [own, source] = [SourceRef::Func(place), *source].map(|it| printer.name(it.into()));
            printer
                .statements
                .push((format!("let {own} = p.wrap({source}, &[{consumers}])"), Vec::new()));
        }
        // Outputs come first, since their producers are placed in their loops.
        funcs().rev().for_each(|(place, entry)| printer.func(place, entry));
        printer
    }

    /// What `thing` is called in the pipeline.
    fn label(&self, thing: &Thing) -> String {
        match *thing {
            Thing::Func(func) => match self.schedule.funcs.get(func).map(|entry| &entry.is) {
                Some(Identity::Func { name, .. }) => name.clone(),
                Some(&Identity::Wrapper { source, .. }) if source < SourceRef::Func(func) => {
                    self.label(&source.into()) + "_copy"
                }
                _ => "func".into(),
            },
            Thing::Input(input) => self.schedule.inputs.get(input).cloned().unwrap_or_default(),
            Thing::Param(param) => self.schedule.params.get(param).cloned().unwrap_or_default(),
            Thing::Domain(_) => "r".into(),
            Thing::Var(ref name) => name.clone(),
            Thing::Shared(_) => "term".into(),
        }
    }

    fn name(&mut self, thing: Thing) -> String {
        if let Some(name) = self.names.get(&thing) {
            return name.clone();
        }
        let base = identifier(&self.label(&thing));
        let mut candidates =
            [base.clone()].into_iter().chain((2..).map(|number| format!("{base}_{number}")));
        let name = candidates.find(|name| self.taken.insert(name.clone())).expect("they never end");
        self.names.insert(thing, name.clone());
        name
    }

    fn var(&mut self, var: &Name) -> String {
        match *var {
            Name::Plain(ref name) => self.name(Thing::Var(name.clone())),
            Name::Reduced { domain, dimension } => match ["x", "y", "z"].get(dimension) {
                Some(method) => format!("{}.{method}()", self.name(Thing::Domain(domain))),
                None => format!("{}.var({dimension})", self.name(Thing::Domain(domain))),
            },
        }
    }

    fn stage(&mut self, func: usize, stage: usize) -> String {
        let name = self.name(Thing::Func(func));
        stage
            .checked_sub(1)
            .map_or_else(|| name.clone(), |update| format!("{name}.update({update})"))
    }

    fn directives(&mut self, directives: &[Directive<Name>]) -> Vec<String> {
        directives.iter().map(|directive| directive.map(|var| self.var(var)).to_string()).collect()
    }

    fn func(&mut self, func: usize, entry: &FuncEntry) {
        let mut methods = Vec::new();
        for (verb, level) in [("store", &entry.store), ("compute", &entry.compute)] {
            methods.extend(level.as_ref().map(|level| match level {
                Level::Root => format!("{verb}_root()"),
                Level::At { func, stage, var } => {
                    format!("{verb}_at({}, {})", self.stage(*func, *stage), self.var(var))
                }
            }));
        }
        if let Some((host, var)) = &entry.compute_with {
            methods.push(format!("compute_with({}, {})", self.stage(*host, 0), self.var(var)));
        }
        let order = Vec::from_iter(entry.storage_order.iter().map(|var| self.var(var)));
        methods.extend(
            (!order.is_empty()).then(|| format!("reorder_storage([{}])", order.join(", "))),
        );
        for (var, min, extent) in &entry.bounds {
            methods.push(format!(
                "bound({}, {}, {})",
                self.var(var),
                self.formula(min),
                self.formula(extent)
            ));
        }
        for (var, min, extent) in &entry.expected_ranges {
            methods.push(format!("expect_range({}, {min}, {extent})", self.var(var)));
        }
        methods.extend(entry.skip_profiling.then(|| "skip_profiling()".into()));
        for (stage, directives) in entry.stages.iter().enumerate() {
            // A specialization starts from the directives before it, so it must come before any.
            for own in self
                .schedule
                .specializations
                .iter()
                .filter(|it| (it.func, it.stage) == (func, stage))
            {
                let condition = format!("specialize({})", self.formula(&own.condition));
                let methods = [vec![condition], self.directives(&own.directives)].concat();
                self.schedule_stage(func, stage, methods);
            }
            methods.extend(self.directives(directives));
            self.schedule_stage(func, stage, std::mem::take(&mut methods));
        }
    }

    fn schedule_stage(&mut self, func: usize, stage: usize, methods: Vec<String>) {
        if !methods.is_empty() {
            let start = format!("p.schedule({})", self.stage(func, stage));
            self.statements.push((start, methods));
        }
    }

    fn formula(&mut self, Formula(terms): &Formula) -> String {
        // Each term as an argument, and as something to call a method on.
        let mut texts: Vec<[String; 2]> = Vec::new();
        for (place, term) in terms.iter().enumerate() {
            let mut size = |method: &str, input: usize, dimension: usize| {
                [(); 2]
                    .map(|()| format!("{}.{method}({dimension})", self.name(Thing::Input(input))))
            };
            let mut both = match *term {
                Term::Number(ty, ref text) => {
                    let literal = literal(ty, text);
                    let constant = format!("Expr::constant({literal})");
                    [if ty.is_float() { constant.clone() } else { literal }, constant]
                }
                Term::Param(param) => {
                    let name = self.name(Thing::Param(param));
                    [name.clone(), name + ".expr()"]
                }
                Term::Min(input, dimension) => size("min", input, dimension),
                Term::Max(input, dimension) => size("max", input, dimension),
                Term::Extent(input, dimension) => size("extent", input, dimension),
                Term::Apply(ref name, ty, ref operands) => operation(
                    name,
                    ty,
                    &Vec::from_iter(operands.iter().filter_map(|&it| texts.get(it))),
                ),
            };
            let uses = terms
                .iter()
                .flat_map(|term| if let Term::Apply(.., all) = term { &all[..] } else { &[] });
            if matches!(term, Term::Apply(..)) && uses.filter(|&&used| used == place).count() > 1 {
                let name = self.name(Thing::Shared(self.statements.len()));
                self.statements.push((format!("let {name} = &{}", both[1]), Vec::new()));
                both = [name.clone(), name];
            }
            texts.push(both);
        }
        let [whole, _] = texts.pop().unwrap_or_default();
        whole
            .strip_prefix('(')
            .filter(|_| matches!(terms.last(), Some(Term::Apply(name, ..)) if is_operator(name)))
            .and_then(|it| it.strip_suffix(')'))
            .map_or_else(|| whole.clone(), String::from)
    }
}

fn is_operator(name: &str) -> bool {
    !name.starts_with(char::is_alphabetic) && !["==", "<", "<="].contains(&name)
}

/// An operation as an argument, and as something to call a method on. Its `operands` are in those forms too.
fn operation(name: &str, ty: Type, operands: &[&[String; 2]]) -> [String; 2] {
    let list =
        |from: usize| Vec::from_iter(operands.iter().skip(from).map(|it| &*it[0])).join(", ");
    let first = operands.first().map_or("", |first| &first[1]);
    let text = match (name, operands.len()) {
        ("select", _) => format!("select({})", list(0)),
        ("cast" | "reinterpret", _) => format!("{first}.{name}::<{ty}>()"),
        ("lerp", 3) => {
            format!("{first}.lerp({}, {}.reinterpret::<f64>())", operands[1][0], operands[2][1])
        }
        ("==", _) => format!("{first}.eq({})", list(1)),
        ("<", _) => format!("{first}.lt({})", list(1)),
        ("<=", _) => format!("{first}.le({})", list(1)),
        (_, 1) if is_operator(name) => format!("({name}{first})"),
        _ if is_operator(name) => format!("({first} {name} {})", list(1)),
        _ => format!("{first}.{name}({})", list(1)),
    };
    [text.clone(), text]
}

fn literal(ty: Type, text: &str) -> String {
    match text {
        "NaN" => format!("{ty}::NAN"),
        "inf" => format!("{ty}::INFINITY"),
        "-inf" => format!("{ty}::NEG_INFINITY"),
        _ if [Type::I32, Type::Bool].contains(&ty) => text.escape_default().to_string(),
        _ => format!("{}_{ty}", text.escape_default()),
    }
}

/// `label` in lower case, with anything that Rust does not allow made an underscore.
fn identifier(label: &str) -> String {
    let words =
        label.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = Vec::from_iter(words).join("_").to_ascii_lowercase();
    if name.starts_with(char::is_alphabetic) { name } else { format!("v{name}") }
}

impl From<SourceRef> for Thing {
    fn from(source: SourceRef) -> Self {
        match source {
            SourceRef::Input(input) => Self::Input(input),
            SourceRef::Func(func) => Self::Func(func),
        }
    }
}

impl PipelineSchedule {
    /// The statements of the Rust code, each on one line.
    pub(crate) fn statements(&self) -> Vec<String> {
        let join =
            |(start, methods): (String, Vec<String>)| [vec![start], methods].concat().join(".");
        Printer::of(self).statements.into_iter().map(join).collect()
    }
}

/// A function that gives a pipeline this schedule. It takes the funcs and other handles that it needs.
impl fmt::Display for PipelineSchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Printer { names, statements, .. } = Printer::of(self);
        let is_wrapper = |func: usize| {
            self.funcs.get(func).is_some_and(|it| matches!(it.is, Identity::Wrapper { .. }))
        };
        let mut arguments =
            vec![format!("{}p: &mut Pipeline", if statements.is_empty() { "_" } else { "" })];
        let (mut vars, mut labels) = (Vec::new(), Vec::new());
        let mut by_type = BTreeMap::<&str, Vec<&str>>::new();
        for (thing, name) in &names {
            match *thing {
                Thing::Func(func) if !is_wrapper(func) => {
                    by_type.entry("Func").or_default().push(name)
                }
                Thing::Input(_) => by_type.entry("Input").or_default().push(name),
                Thing::Param(_) => by_type.entry("Param").or_default().push(name),
                Thing::Domain(_) => by_type.entry("RDom").or_default().push(name),
                Thing::Var(ref label) => {
                    vars.push(&**name);
                    labels.push(format!("{label:?}"));
                }
                Thing::Func(_) | Thing::Shared(_) => {}
            }
        }
        arguments.extend(by_type.iter().map(|(ty, names)| match names[..] {
            [only] => format!("{only}: {ty}"),
            _ => format!("[{}]: [{ty}; {}]", names.join(", "), names.len()),
        }));
        let start = format!("fn schedule_{}(", identifier(&self.pipeline));
        match format!("{start}{}) {{", arguments.join(", ")) {
            line if line.len() <= WIDTH => writeln!(f, "{line}")?,
            _ => writeln!(f, "{start}\n    {},\n) {{", arguments.join(",\n    "))?,
        }
        if !vars.is_empty() {
            writeln!(f, "    let [{}] = Var::named([{}]);", vars.join(", "), labels.join(", "))?;
        }
        for (start, methods) in statements {
            let parts = [vec![start], methods].concat();
            let fits = parts.join(".").len() + "    ;".len() <= WIDTH;
            writeln!(f, "    {};", parts.join(if fits { "." } else { "\n        ." }))?;
        }
        writeln!(f, "}}")
    }
}
