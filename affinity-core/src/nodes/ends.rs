//! Giving a wide graph one first node and one last.
//!
//! On Hopper, a launch costs the host over a microsecond for each node that begins or ends the graph. An empty kernel at either end
//! takes that away, and an empty node does not.

use std::sync::OnceLock;

use super::kernel::{NodeKernel, load_for_good};
use super::template::Template;
use crate::Result;
use crate::base::slot_table::SlotTable;
use crate::driver::{Edge, Launch, Mode, Node, RawFunction, RawNode};

/// With fewer, the kernel would cost more than it saves.
const FEWEST_ENDS: usize = 4;
const PTX: &str =
    ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry join() { ret; }\n";

/// Joins those of `nodes` that no edge leads to, and those that none leaves. The context is current.
pub(super) fn join(template: &Template, nodes: &[RawNode], edges: &mut Vec<Edge>) -> Result<()> {
    static KERNELS: SlotTable<OnceLock<Option<RawFunction>>> = SlotTable::new();
    let slot = template.slot;
    if !NodeKernel::may_start_early(slot) {
        return Ok(());
    }
    let ends = [true, false].map(|is_first| {
        let inner: rustc_hash::FxHashSet<_> =
            edges.iter().map(|edge| if is_first { edge.to.0 } else { edge.from.0 }).collect();
        (
            is_first,
            nodes.iter().copied().filter(|node| !inner.contains(&node.0)).collect::<Vec<_>>(),
        )
    });
    for (is_first, ends) in ends.into_iter().filter(|(_, ends)| ends.len() >= FEWEST_ENDS) {
        let loaded = KERNELS.get_or_init(slot.index, OnceLock::new);
        let Some(function) = load_for_good(slot, loaded, PTX, c"join") else { break };
        let launch = Launch {
            function,
            blocks: [1; 3],
            threads: [1; 3],
            shared: 0,
            mode: Mode::PLAIN,
            parameters: &[],
            simulated: None,
        };
        // SAFETY: the template and the function are live, and their context is current.
        let joint = unsafe { slot.driver.add_node(template.raw, &Node::Launch(launch)) }?;
        edges.extend(ends.into_iter().map(|end| {
            let (from, to) = if is_first { (joint, end) } else { (end, joint) };
            Edge { from, to, is_programmatic: false }
        }));
    }
    Ok(())
}
