//! Replaces parts of an expression, without recursion.

use rustc_hash::FxHashMap;

use crate::lang::Expr;

/// `root`, with each node for which `new` gives a replacement replaced.
pub(super) fn replace(root: &Expr, new: &impl Fn(&Expr) -> Option<Expr>) -> Expr {
    let mut done = FxHashMap::<usize, Expr>::default();
    let mut pending = vec![(root, false)];
    while let Some((expr, has_operands)) = pending.pop() {
        if has_operands {
            let operands = expr.operands().iter().map(|operand| done[&operand.address()].clone());
            let operands = Vec::from_iter(operands);
            let is_same =
                operands.iter().zip(expr.operands()).all(|(a, b)| a.address() == b.address());
            let rebuilt =
                if is_same { expr.clone() } else { Expr::new(expr.kind(), expr.ty(), operands) };
            done.insert(expr.address(), rebuilt);
        } else if let Some(known) = done.get(&expr.address()).cloned().or_else(|| new(expr)) {
            done.insert(expr.address(), known);
        } else {
            pending.push((expr, true));
            pending.extend(expr.operands().iter().map(|operand| (operand, false)));
        }
    }
    done[&root.address()].clone()
}
