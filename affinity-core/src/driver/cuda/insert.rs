//! Adding a copy in the middle of a graph that is being captured.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUgraph, CUgraphNode};

use super::entry::{Cuda, answer, call};
use crate::Result;
use crate::driver::shape::Shape;
use crate::driver::{CapturePosition, DeviceCopy, Driver, Place, RawStream};

impl Cuda {
    /// The graph of a stream's capture, and the nodes that its next one would depend on.
    ///
    /// # Safety
    /// The seam's contract.
    pub(super) unsafe fn last_nodes(
        &self,
        stream: RawStream,
    ) -> Result<(CUgraph, CapturePosition)> {
        let (mut status, mut graph, mut nodes, mut count) = (0, null_mut(), std::ptr::null(), 0);
        // SAFETY: the stream is live, and the driver's list lasts until the next call on it.
        unsafe {
            call!(self.cuStreamGetCaptureInfo_v2(
                stream,
                &raw mut status,
                null_mut(),
                &raw mut graph,
                &raw mut nodes,
                &raw mut count,
            ))?;
            Ok((graph, CapturePosition((0..count).map(|at| *nodes.add(at) as usize).collect())))
        }
    }

    /// # Safety
    /// The node is live.
    unsafe fn dependents(&self, node: CUgraphNode) -> Result<Vec<CUgraphNode>> {
        // SAFETY: the driver writes no more than `count` nodes, and 8 bytes for each one's edge.
        let ask = |nodes, edges: *mut u64, count: &mut usize| unsafe {
            match &self.edge_data {
                // The older call refuses to list an edge that has data.
                Some(api) => {
                    call!(api.cuGraphNodeGetDependentNodes_v2(node, nodes, edges.cast(), count))
                }
                None => call!(self.cuGraphNodeGetDependentNodes(node, nodes, count)),
            }
        };
        let mut count = 0;
        ask(null_mut(), null_mut(), &mut count)?;
        let (mut nodes, mut edges) = (vec![null_mut(); count], vec![0; count]);
        if count > 0 {
            ask(nodes.as_mut_ptr(), edges.as_mut_ptr(), &mut count)?;
        }
        Ok(nodes)
    }

    /// # Safety
    /// The seam's contract, and the position is in the stream's capture.
    pub(super) unsafe fn insert(
        &self,
        CapturePosition(before): &CapturePosition,
        copy: DeviceCopy,
        stream: RawStream,
    ) -> Result<()> {
        let before: Vec<_> = before.iter().map(|&node| node as CUgraphNode).collect();
        let mut after = Vec::new();
        for &node in &before {
            // SAFETY: a capture removes no node.
            after.extend(unsafe { self.dependents(node) }?);
        }
        after.retain(|node| !before.contains(node));
        after.sort_unstable();
        after.dedup();
        // SAFETY: the caller vouches for the stream and the memory, and the nodes are its graph's.
        unsafe {
            if after.is_empty() {
                let shape = Shape::contiguous(copy.bytes);
                return self.copy(Place::Device(copy.to), Place::Device(copy.from), shape, stream);
            }
            let (graph, context, copy) =
                (self.last_nodes(stream)?.0, self.current()?, super::copy::node(copy));
            let node = answer!(self.cuGraphAddMemcpyNode(
                graph,
                before.as_ptr(),
                before.len(),
                &raw const copy,
                context
            ))?;
            let from = vec![node; after.len()];
            call!(self.cuGraphAddDependencies(graph, from.as_ptr(), after.as_ptr(), after.len()))
        }
    }
}
