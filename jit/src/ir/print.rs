//! The IR as text.

use std::fmt::Write as _;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{BufferInfo, Graph, Id, LoopKind, Nest, Op, Place, Stmt};
use crate::scalar::Scalar;

/// Expressions longer than this get a name and a line of their own.
const INLINE_CHARACTERS: usize = 60;

struct Printer<'a> {
    graph: &'a Graph,
    buffers: &'a [BufferInfo],
    word_names: &'a [String],
    stage_name: &'a dyn Fn(usize, usize) -> String,
    out: String,
    indent: usize,
    /// The name of the latest loop at each depth.
    loops: FxHashMap<u8, Arc<str>>,
    /// For each open block, the expressions that have been printed in it.
    printed: Vec<FxHashMap<Id, String>>,
    /// How many long expressions have been given a name.
    temporaries: usize,
}

impl Nest {
    /// Prints the loop nest. `word_names` names each word of the arguments, and `stage_name` names
    /// a stage given the indices of its func and of itself.
    pub(crate) fn print(
        &self,
        word_names: &[String],
        stage_name: &dyn Fn(usize, usize) -> String,
    ) -> String {
        let (out, loops, printed) = Default::default();
        let mut printer = Printer {
            graph: &self.graph,
            buffers: &self.buffers,
            word_names,
            stage_name,
            out,
            indent: 0,
            loops,
            printed,
            temporaries: 0,
        };
        printer.block(&self.body);
        printer.out
    }
}

impl Printer<'_> {
    fn line(&mut self, text: &str) {
        let _ = writeln!(
            self.out,
            "{:indent$}{}",
            "",
            stagelight::internal::plain_text(text),
            indent = 2 * self.indent
        );
    }

    fn block(&mut self, body: &[Stmt]) {
        self.printed.push(FxHashMap::default());
        body.iter().for_each(|stmt| self.stmt(stmt));
        self.printed.pop();
    }

    fn nested(&mut self, head: &str, body: &[Stmt]) {
        self.line(head);
        self.indent += 1;
        self.block(body);
        self.indent -= 1;
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let buffer = |id: &super::BufferId| &self.buffers[id.0 as usize];
        let text = match stmt {
            Stmt::For(each) => {
                let kind = match each.kind {
                    LoopKind::Serial => String::new(),
                    LoopKind::Parallel => " in parallel".into(),
                    LoopKind::Unrolled => " unrolled".into(),
                    LoopKind::Vector { lanes, .. } => format!(" in vectors of {lanes}"),
                    LoopKind::Stepped { step, ends_at_max } => format!(
                        " by {step}{}",
                        if ends_at_max { ", the last step shorter" } else { "" }
                    ),
                    LoopKind::Remainder { step: 1 } => " (edges and tail)".into(),
                    LoopKind::Remainder { step } => format!(" by {step} (edges and tail)"),
                };
                let head = format!(
                    "for {} in {}..={}{kind}:",
                    each.name,
                    self.expr(each.range.min),
                    self.expr(each.range.max)
                );
                self.loops.insert(each.depth, each.name.clone());
                return self.nested(&head, &each.body);
            }
            Stmt::If { condition, then, otherwise } => {
                let head = format!("if {}:", self.expr(*condition));
                self.nested(&head, then);
                return otherwise.first().map_or((), |_| self.nested("else:", otherwise));
            }
            Stmt::Produce { func, stage, body } => {
                return self
                    .nested(&format!("produce {}:", (self.stage_name)(*func, *stage)), body);
            }
            Stmt::Store(writes) => {
                let sides = writes.iter().map(|write| {
                    let place = match write.place {
                        Place::Memory { buffer: id, offset } => {
                            format!("{}[{}]", buffer(&id).name, self.expr(offset))
                        }
                        Place::Local(local) => self.expr(local),
                    };
                    (
                        place,
                        if write.values.len() > 1 {
                            format!("interleave({})", self.list(&write.values))
                        } else {
                            self.list(&write.values)
                        },
                    )
                });
                let (places, values): (Vec<_>, Vec<_>) = sides.unzip();
                format!("{} = {}", places.join(", "), values.join(", "))
            }
            Stmt::Allocate { buffer: id, elements } => {
                let place =
                    if buffer(id).storage == super::Storage::Heap { "heap" } else { "stack" };
                format!(
                    "allocate {}: [{}; {}] on the {place}",
                    buffer(id).name,
                    buffer(id).ty,
                    self.expr(*elements)
                )
            }
            Stmt::Free(id) => format!("free {}", buffer(id).name),
            Stmt::Extern { func, .. } => format!("call {}", (self.stage_name)(*func, 0)),
            Stmt::Enter(row) => format!("profiler: enter func {row}"),
            Stmt::Poll => "stop if told to".into(),
            Stmt::Stage(row) => format!("profiler: start stage {row}"),
            Stmt::Count { tally, trips } => {
                format!("profiler: tally {tally} += {}", self.expr(*trips))
            }
        };
        self.line(&text);
    }

    fn list(&mut self, ids: &[Id]) -> String {
        ids.iter().map(|&id| self.expr(id)).collect::<Vec<_>>().join(", ")
    }

    /// Returns the text for `id`. A long expression is first printed as a temporary, and its name
    /// is returned.
    fn expr(&mut self, id: Id) -> String {
        // An expression that reads memory may have changed its value since it was printed, but
        // reusing its name is still clear enough.
        if let Some(text) = self.printed.iter().rev().find_map(|printed| printed.get(&id)) {
            return text.clone();
        }
        let mut text = self.format_node(id);
        if text.len() > INLINE_CHARACTERS {
            self.temporaries += 1;
            self.line(&format!("t{} = {text}", self.temporaries));
            text = format!("t{}", self.temporaries);
        }
        self.printed.last_mut().map(|printed| printed.insert(id, text.clone()));
        text
    }

    /// Formats the operation at `id` with its operands.
    fn format_node(&mut self, id: Id) -> String {
        let node = &self.graph[id];
        let operands = &node.operands[..];
        match node.op {
            Op::Sum(constant) if operands.is_empty() => constant.to_string(),
            Op::Sum(constant) => {
                let mut text = String::new();
                for (&term, &scale) in operands.iter().zip(&node.coefficients) {
                    let factor =
                        if scale.abs() == 1 { String::new() } else { format!("{}*", scale.abs()) };
                    let _ = write!(
                        text,
                        " {} {factor}{}",
                        if scale < 0 { '-' } else { '+' },
                        self.expr(term)
                    );
                }
                let constant = if constant == 0 {
                    String::new()
                } else {
                    format!(" {} {}", if constant < 0 { '-' } else { '+' }, constant.abs())
                };
                format!("({}{constant})", text.trim_start_matches([' ', '+']))
            }
            Op::Index(op) | Op::Arith(op) => match (op.symbol(), operands) {
                ("cast", _) => format!("{}({})", node.ty, self.list(operands)),
                (name, _) if name.starts_with(char::is_alphabetic) => {
                    format!("{name}({})", self.list(operands))
                }
                (symbol, &[a, b]) => format!("({} {symbol} {})", self.expr(a), self.expr(b)),
                (symbol, _) => format!("{symbol}{}", self.list(operands)),
            },
            Op::Widen => self.list(operands),
            Op::Arg { word, .. } | Op::Param { word } => self.word_names[word as usize].clone(),
            Op::Loop(depth) => self.loops.get(&depth).map_or("?".into(), |name| name.to_string()),
            Op::Lane(lanes) => format!("lanes({lanes})"),
            Op::AtMostZero { .. } => format!("({} <= 0)", self.list(operands)),
            Op::Const(word) => Scalar { ty: node.ty, word }.to_string(),
            Op::Load(buffer) => {
                format!("{}[{}]", self.buffers[buffer.0 as usize].name, self.list(operands))
            }
            Op::Dot => format!("dot({})", self.list(operands)),
            Op::Local { id, .. } => format!("local{id}"),
            op @ (Op::Var(_) | Op::Read(..) | Op::Reduce { .. } | Op::Extract(_)) => {
                format!("{op:?}({})", self.list(operands))
            }
        }
    }
}
