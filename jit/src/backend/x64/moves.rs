//! Drops spills and reloads that would change nothing.
//!
//! `regalloc2` does this only within a block. Around a loop it can leave a value that never changes
//! being loaded and stored again on every trip, and each trip then waits for the one before.

use regalloc2::{
    Allocation, Block, Edit, Function, InstOrEdit, OperandKind, Output, PReg, SpillSlot,
};
use smallvec::SmallVec;

/// Pairs of a register and a spill slot that are known to hold the same value.
#[derive(Clone, Default, PartialEq)]
struct Copies(SmallVec<(PReg, SpillSlot), 16>);

impl Copies {
    /// Drops the pairs that involve `place`, which is being overwritten.
    fn forget(&mut self, place: Allocation) {
        self.0.retain(|&(reg, spill_slot)| {
            place != Allocation::reg(reg) && place != Allocation::stack(spill_slot)
        });
    }

    /// Updates the pairs for a move, and returns whether the move is needed.
    fn copy(&mut self, from: Allocation, to: Allocation) -> bool {
        let pair = from.as_reg().zip(to.as_stack()).or(to.as_reg().zip(from.as_stack()));
        if pair.is_some_and(|pair| self.0.contains(&pair)) {
            return false;
        }
        self.forget(to);
        self.0.extend(pair);
        true
    }

    /// Updates the pairs for all of `block`, and tells `note` whether each of its moves is needed.
    fn through(
        &mut self,
        function: &impl Function,
        output: &Output,
        block: Block,
        mut note: impl FnMut(bool),
    ) {
        for step in output.block_insts_and_edits(function, block) {
            match step {
                InstOrEdit::Edit(&Edit::Move { from, to }) => note(self.copy(from, to)),
                InstOrEdit::Inst(_) if self.0.is_empty() => {}
                InstOrEdit::Inst(inst) => {
                    let operands =
                        function.inst_operands(inst).iter().zip(output.inst_allocs(inst));
                    let results =
                        operands.filter(|(operand, _)| operand.kind() == OperandKind::Def);
                    let changed = function.inst_clobbers(inst).into_iter().map(Allocation::reg);
                    results
                        .map(|(_, &place)| place)
                        .chain(changed)
                        .for_each(|place| self.forget(place));
                }
            }
        }
    }
}

/// Removes from `output` each spill or reload whose destination already holds the value.
pub(super) fn drop_needless(function: &impl Function, output: &mut Output) {
    let blocks = || (0..function.num_blocks()).map(Block::new);
    // A forward dataflow analysis finds the copies that hold at the start of each block. A block's
    // set begins as that of the first predecessor visited, and shrinks until all predecessors
    // agree.
    let mut at_start: Vec<Option<Copies>> = vec![None; function.num_blocks()];
    let mut is_stale = vec![false; function.num_blocks()];
    (at_start[0], is_stale[0]) = (Some(Copies::default()), true);
    while is_stale.contains(&true) {
        for block in blocks() {
            if !std::mem::take(&mut is_stale[block.index()]) {
                continue;
            }
            let mut copies = at_start[block.index()].clone().unwrap_or_default();
            copies.through(function, output, block, drop);
            for next in function.block_succs(block).iter().map(|next| next.index()) {
                let before = at_start[next].as_ref().map(|known| known.0.len());
                let known = at_start[next].get_or_insert_with(|| copies.clone());
                known.0.retain(|pair| copies.0.contains(pair));
                is_stale[next] |= before != Some(known.0.len());
            }
        }
    }
    let mut are_needed = Vec::with_capacity(output.edits.len());
    for (block, copies) in blocks().zip(at_start) {
        copies
            .unwrap_or_default()
            .through(function, output, block, |is_needed| are_needed.push(is_needed));
    }
    let mut are_needed = are_needed.into_iter();
    output.edits.retain(|_| are_needed.next().unwrap_or(true));
}
