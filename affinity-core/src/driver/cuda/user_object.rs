//! Asking about a stream's capture, and tying a value to its graph.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::entry::{Cuda, answer, call};
use crate::driver::{RawStream, RawTemplate};
use crate::{Error, ErrorKind, Result};

/// `CU_USER_OBJECT_NO_DESTRUCTOR_SYNC`, which is the only choice.
const NO_DESTRUCTOR_SYNC: u32 = 1;
/// `CU_GRAPH_USER_OBJECT_MOVE`.
const MOVE: u32 = 1;

type Value = Box<dyn Send + Sync>;

impl Cuda {
    /// The id and the graph of a stream's capture.
    ///
    /// # Safety
    /// The seam's contract.
    pub(super) unsafe fn capture(&self, stream: RawStream) -> Result<Option<(u64, RawTemplate)>> {
        let (mut status, mut id, mut graph) = (0, 0, RawTemplate(0));
        // SAFETY: the stream is live, and the last two answers may be left out.
        unsafe {
            call!(self.cuStreamGetCaptureInfo_v2(
                stream,
                &raw mut status,
                &raw mut id,
                &raw mut graph,
                null_mut(),
                null_mut(),
            ))
        }?;
        match status {
            0 => Ok(None),
            1 => Ok(Some((id, graph))),
            _ => Err(Error::new(
                ErrorKind::Capture,
                "an earlier call has broken this stream's capture; end the capture, and look for that call's error",
            )),
        }
    }

    /// # Safety
    /// The graph is live, and the value's drop makes no driver call.
    pub(super) unsafe fn give_to_graph(&self, graph: RawTemplate, value: Value) -> Result<()> {
        unsafe extern "C" fn destroy(value: *mut c_void) {
            // SAFETY: the driver calls this once, with the pointer below.
            drop(unsafe { Box::from_raw(value.cast::<Value>()) });
        }

        let value = Box::into_raw(Box::new(value)).cast();
        // SAFETY: the value is destroyed once: by the object if there is one, whose one reference either
        // moves to the graph or is released.
        unsafe {
            let object =
                answer!(self.cuUserObjectCreate(value, Some(destroy), 1, NO_DESTRUCTOR_SYNC))
                    .inspect_err(|_| destroy(value))?;
            call!(self.cuGraphRetainUserObject(graph, object, 1, MOVE))
                .inspect_err(|_| drop(call!(self.cuUserObjectRelease(object, 1))))
        }
    }
}
