//! The shape of a launch.

use crate::driver::Mode;

mod sealed {
    pub trait Sealed {
        fn xyz(self) -> [usize; 3];
    }
}

/// A size in one, two or three dimensions: `x`, `(x, y)` or `(x, y, z)`, each a `usize`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a size of a grid or a block",
    label = "this needs a `usize`, or a tuple of two or three"
)]
pub trait Dimensions: sealed::Sealed {}

macro_rules! dimensions {
    ($($size:ty: $pattern:pat => $xyz:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl Dimensions for $size {}

        impl sealed::Sealed for $size {
            #[inline]
            fn xyz(self) -> [usize; 3] {
                let $pattern = self;
                $xyz
            }
        }
    )*};
}

dimensions! {
    usize: x => [x, 1, 1];
    (usize, usize): (x, y) => [x, y, 1];
    (usize, usize, usize): (x, y, z) => [x, y, z];
}

/// How many blocks a launch has, how many threads each, and how much dynamic shared memory.
///
/// The launch checks it against the device and the kernel. Shared memory beyond 48 KiB needs no further step.
///
/// A grid with no blocks does nothing if one of the
/// launch's buffers is empty, or if it has none. Otherwise it is an error, as the buffers would be left unprocessed.
///
/// ```
/// use affinity_core::Grid;
///
/// assert_eq!(Grid::for_len(1000), Grid::new(4, 256));
/// assert_eq!(Grid::covering((100, 30), (16, 16)), Grid::new((7, 2), (16, 16)));
/// let tiled = Grid::new(132, 1024).shared_memory(200 << 10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    pub(super) blocks: [usize; 3],
    pub(super) threads: [usize; 3],
    pub(super) shared: usize,
    pub(super) mode: Mode,
}

impl Grid {
    /// This many blocks, of this many threads each.
    #[inline]
    pub fn new(blocks: impl Dimensions, threads: impl Dimensions) -> Self {
        Self { blocks: blocks.xyz(), threads: threads.xyz(), shared: 0, mode: Mode::PLAIN }
    }

    /// At least `len` threads, in blocks of 256. The kernel must ignore those past the end.
    #[inline]
    pub fn for_len(len: usize) -> Self {
        Self::new(len.div_ceil(256), 256)
    }

    /// Enough blocks of `threads` to give each point of `extent` a thread.
    #[inline]
    pub fn covering(extent: impl Dimensions, threads: impl Dimensions) -> Self {
        let (extent, threads) = (extent.xyz(), threads.xyz());
        // A block with no threads is the launch's error to report.
        Self {
            blocks: std::array::from_fn(|axis| extent[axis].div_ceil(threads[axis].max(1))),
            threads,
            shared: 0,
            mode: Mode::PLAIN,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.blocks[0] == 0 || self.blocks[1] == 0 || self.blocks[2] == 0
    }

    /// Gives each block `bytes` of dynamic shared memory. More than 48 KiB needs no further step.
    #[inline]
    pub fn shared_memory(self, bytes: usize) -> Self {
        Self { shared: bytes, ..self }
    }

    /// Has all blocks run at once, so that the kernel can call `grid.sync()`.
    ///
    /// The launch is an error if the GPU cannot hold that many. `#[max_blocks(..)]` on the declaration gives a
    /// function that tells how many it can.
    #[inline]
    pub fn cooperative(self) -> Self {
        Self { mode: Mode { is_cooperative: true, ..self.mode }, ..self }
    }

    /// Groups the blocks into clusters of this size, which share their shared memory.
    ///
    /// It needs compute capability 9.0, and must divide the number of blocks in each dimension. A cluster has at
    /// most 16 blocks.
    #[inline]
    pub fn cluster(self, blocks: impl Dimensions) -> Self {
        let cluster = blocks.xyz().map(|blocks| u8::try_from(blocks).unwrap_or(u8::MAX));
        Self { mode: Mode { cluster, ..self.mode }, ..self }
    }
}
