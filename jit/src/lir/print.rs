//! Functions as text.

use std::fmt;

use super::function::{Block, Exit, Function, Inst, Value};
use super::op::Op;
use crate::scalar::Scalar;

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "block{}", self.0)
    }
}

fn list(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

impl Inst {
    fn lane(&self, word: u64) -> Scalar {
        let ty = self.ty.lane;
        if ty.is_float() { Scalar { ty, word } } else { Scalar::from_int(ty, word.into()) }
    }

    /// The operation's name with its immediates, except for an address, which is printed as an
    /// operand.
    fn name(&self) -> String {
        let sign = |signed: bool| if signed { ".signed" } else { "" };
        match &self.op {
            Op::Const(word) => format!("const {}", self.lane(*word)),
            Op::Lanes(words) => {
                format!("const [{}]", list(words.iter().map(|&word| self.lane(word))))
            }
            Op::Arith { op, signed } => format!("{op:?}{}", sign(*signed)).to_lowercase(),
            Op::MulLow { signed } => format!("mullow{}", sign(*signed)),
            Op::Extend { signed } => format!("extend{}", sign(*signed)),
            Op::IntToFloat { signed } => format!("tofloat{}", sign(*signed)),
            Op::FloatToInt { signed, saturates } => {
                format!("{}{}", if *saturates { "saturate" } else { "truncate" }, sign(*signed))
            }
            Op::Shuffle(picks) => {
                let pick = |pick: &Option<(u8, u8)>| match *pick {
                    Some((operand, lane)) => format!("{}{lane}", ["a", "b"][usize::from(operand)]),
                    None => "_".into(),
                };
                format!("shuffle [{}]", list(picks.iter().map(pick)))
            }
            Op::StoreLanes(_, lanes) => format!("storelanes({lanes:#x})"),
            op => {
                let name = format!("{op:?}").to_lowercase();
                name.split("(address").next().unwrap_or_default().into()
            }
        }
    }
}

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut operands = Vec::from_iter(self.operands.iter().map(Value::to_string));
        if let Some(address) = self.op.address() {
            let terms = operands.split_off(operands.len().saturating_sub(address.operands()));
            let scale =
                if address.scale > 1 { format!("*{}", address.scale) } else { String::new() };
            operands.push(format!("[{}{scale} + {}]", terms.join(" + "), address.displacement));
        }
        write!(f, "{}", format!("{} {}", self.name(), list(operands)).trim_end())
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "function {}:", stagelight::internal::plain_text(&self.name))?;
        for &block in &self.order {
            let data = &self[block];
            let typed = data.parameters.iter().map(|&value| format!("{value}: {}", self[value].ty));
            writeln!(f, "{block}({}){}:", list(typed), if data.is_cold { " cold" } else { "" })?;
            for &value in &data.insts {
                match &self[value] {
                    inst if inst.op.is_store() || matches!(inst.op, Op::Token(_)) => {
                        writeln!(f, "  {inst}")?
                    }
                    inst => writeln!(f, "  {value}: {} = {inst}", inst.ty)?,
                }
            }
            match &data.exit {
                Exit::Jump(to, values) => writeln!(f, "  jump {to}({})", list(values))?,
                Exit::Branch(condition, to) => writeln!(f, "  branch {condition}, {}", list(to))?,
                Exit::Return(status) => writeln!(f, "  return {status}")?,
            }
        }
        Ok(())
    }
}
