//! Launches that are cooperative, or have clusters.

use std::ptr::null_mut;

use super::entry::{Attribute, Config, Cuda, Value, answer, call};
use crate::Result;
use crate::driver::{Launch, Mode, RawNode, RawStream};

const COOPERATIVE: u32 = 2;
const CLUSTER_DIMENSION: u32 = 4;
/// The most blocks that a cluster may have on every GPU that has clusters.
const PORTABLE: usize = 8;

/// Lends the attributes of a mode.
fn with_attributes<R>(mode: Mode, body: impl FnOnce(&[Attribute]) -> R) -> R {
    let attribute = |id, numbers: [u8; 3]| Attribute {
        id,
        value: Value(std::array::from_fn(|at| numbers.get(at).map_or(0, |&number| number.into()))),
    };
    let both = [attribute(COOPERATIVE, [1, 0, 0]), attribute(CLUSTER_DIMENSION, mode.cluster)];
    body(&both[usize::from(!mode.is_cooperative)..=usize::from(mode.blocks_in_cluster() > 1)])
}

fn with_config<R>(launch: &Launch<'_>, stream: RawStream, body: impl FnOnce(&Config) -> R) -> R {
    let Launch { blocks, threads, shared, mode, .. } = *launch;
    with_attributes(mode, |all| {
        let count = u32::from(!all.is_empty()) + u32::from(all.len() > 1);
        body(&Config { blocks, threads, shared, stream, attributes: all.as_ptr(), count })
    })
}

/// Each `unsafe` function asks for the seam's contract.
impl Cuda {
    #[cold]
    pub(super) unsafe fn launch_in_mode(
        &self,
        launch: &Launch<'_>,
        stream: RawStream,
    ) -> Result<()> {
        let parameters = launch.parameters.as_ptr().cast_mut().cast();
        // SAFETY: the driver only reads the description, and the parameters are the kernel's.
        with_config(launch, stream, |config| unsafe {
            call!(self.cuLaunchKernelEx(config, launch.function, parameters, null_mut()))
        })
    }

    pub(super) unsafe fn set_mode(&self, node: RawNode, mode: Mode) -> Result<()> {
        with_attributes(mode, |all| {
            // SAFETY: the node is a live kernel's, and the driver copies the value.
            all.iter().try_for_each(|Attribute { id, value }| unsafe {
                call!(self.cuGraphKernelNodeSetAttribute(node, *id, value))
            })
        })
    }

    pub(super) unsafe fn clusters_at_once(&self, launch: &Launch<'_>) -> Result<usize> {
        use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED as ANY_SIZE;
        // SAFETY: the function is live, and the driver reads the description and writes one `int`.
        unsafe {
            if launch.mode.blocks_in_cluster() > PORTABLE {
                call!(self.cuFuncSetAttribute(launch.function, ANY_SIZE, 1))?;
            }
            with_config(launch, RawStream::DEFAULT, |config| {
                answer!(self.cuOccupancyMaxActiveClusters(launch.function, config))
            })
        }
        .map(|clusters| clusters.unsigned_abs() as usize)
    }
}
