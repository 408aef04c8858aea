//! Cooperative launches, clusters, and buffers that a 32-bit index cannot cover.

use affinity_core::{ErrorKind, GraphCache, Grid, Result, kernels};

use crate::common::{add, first, refused};
use crate::harness::{Outcome, cases};

cases![
    a_cooperative_launch_has_all_the_blocks_that_fit,
    a_kernel_that_waits_for_its_grid_must_be_cooperative: NVRTC,
    clusters_share_their_memory,
    both_work_in_graphs_as_grids_change,
    a_safe_fn_refuses_a_buffer_that_its_index_may_not_cover,
];

#[kernels(file = "tests/kernels/grids.cu")]
unsafe extern "C" {
    #[max_blocks(total_blocks)]
    #[requires(y.len() == 1)]
    #[grid(Grid::new(sums.len(), 256).cooperative())]
    safe fn total(x: &[u32], sums: &mut [u32], y: &mut [u32], #[len(x)] n: u32) {
        sums.fill(0);
        let blocks = sums.len();
        x.chunks(256)
            .enumerate()
            .for_each(|(index, part)| sums[index % blocks] += part.iter().sum::<u32>());
        y[0] = x.iter().sum();
    }

    #[link_name = "total"]
    fn total_on(x: &[u32], sums: &mut [u32], y: &mut [u32], #[len(x)] n: u32);

    #[grid(Grid::new(y.len(), 1))]
    safe fn ranks(y: &mut [u32]);
}

/// What `neighbours` stores, in clusters of this size.
fn expected(blocks: u32, size: u32) -> Vec<u32> {
    (0..blocks).map(|block| block / size * size + (block + 1) % size).collect()
}

macro_rules! neighbours {
    ($name:ident, $size:literal) => {
        #[kernels(file = "tests/kernels/grids.cu")]
        unsafe extern "C" {
            #[link_name = "neighbours"]
            #[grid(Grid::new(y.len(), 1).cluster($size))]
            safe fn $name(y: &mut [u32]) {
                y.copy_from_slice(&expected(y.len() as u32, $size));
            }
        }
    };
}
neighbours!(in_twos, 2);
neighbours!(in_sixteens, 16);
neighbours!(in_hundreds, 100);

fn has_clusters() -> bool {
    first().compute_capability() >= (9, 0)
}

fn a_cooperative_launch_has_all_the_blocks_that_fit() -> Outcome {
    first().run(|gpu| {
        let most = total_blocks(gpu, Grid::new(1, 256))?;
        assert!(total_blocks(gpu, Grid::new(1, 256).shared_memory(60 << 10))? < most);
        let (x, mut sums, mut y) =
            (gpu.upload(&vec![3; 1 << 20])?, gpu.zeros(most + 1)?, gpu.zeros(1)?);
        refused(
            total(gpu, &x, &mut sums, &mut y),
            ErrorKind::InvalidInput,
            &[&format!("holds {most} of them"), "max_blocks"],
        );
        total(gpu, &x, &mut sums.slice_mut(..most), &mut y)?;
        assert_eq!(gpu.download(&y)?, [3 << 20]);
        refused(
            total_blocks(gpu, Grid::new(1, 2000)),
            ErrorKind::InvalidInput,
            &["2000 x 1 x 1 threads"],
        );
        Ok(())
    })
}

fn a_kernel_that_waits_for_its_grid_must_be_cooperative() -> Outcome {
    first().run(|gpu| {
        let (x, mut sums, mut y) = (gpu.zeros(8)?, gpu.zeros(2)?, gpu.zeros(1)?);
        // SAFETY: there is a sum for each block.
        let launched = unsafe { total_on(gpu, Grid::new(2, 32), &x, &mut sums, &mut y) };
        refused(launched, ErrorKind::InvalidInput, &["`grid.sync()`", "add `.cooperative()`"]);
        ranks(gpu, &mut sums)?;
        assert_eq!(gpu.download(&sums)?, [0, 1]);
        Ok(())
    })
}

fn clusters_share_their_memory() -> Outcome {
    first().run(|gpu| {
        let mut y = gpu.zeros(32)?;
        if !has_clusters() {
            assert!(in_twos(gpu, &mut y).is_err());
            return Ok(());
        }
        in_twos(gpu, &mut y)?;
        assert_eq!(gpu.download(&y)?, expected(32, 2));
        in_sixteens(gpu, &mut y)?;
        assert_eq!(gpu.download(&y)?, expected(32, 16));
        refused(
            in_twos(gpu, &mut y.slice_mut(..3)),
            ErrorKind::InvalidInput,
            &["3 x 1 x 1 blocks in clusters of 2"],
        );
        refused(in_hundreds(gpu, &mut y), ErrorKind::InvalidInput, &["from 1 to 16 blocks"]);
        Ok(())
    })
}

fn both_work_in_graphs_as_grids_change() -> Outcome {
    first().new_stream()?.run(|gpu| {
        let (mut x, mut sums, mut y) = (gpu.zeros(64)?, gpu.zeros(100)?, gpu.zeros(1)?);
        let mut cache = GraphCache::new();
        for (blocks, len) in [(3, 64), (3, 64), (3, 64), (100, 64), (7, 32), (7, 32)] {
            gpu.graphed(&mut cache, |gpu| -> Result<()> {
                let mut x = x.slice_mut(..len);
                gpu.zero(&mut x)?;
                if has_clusters() {
                    in_twos(gpu, &mut x)?;
                }
                add(gpu, 1, &mut x)?;
                total(gpu, &x, &mut sums.slice_mut(..blocks), &mut y)?;
                add(gpu, 1000, &mut y)
            })?;
            let each: Vec<_> =
                expected(len as u32, 2).iter().map(|x| x * u32::from(has_clusters()) + 1).collect();
            assert_eq!(
                (gpu.download(&x.slice(..len))?, gpu.download(&y)?[0]),
                (each.clone(), 1000 + each.iter().sum::<u32>())
            );
        }
        assert!(cache.stats().patched >= 2, "{:?}", cache.stats());

        let mut graph = gpu.capture(|gpu| total(gpu, &x.slice(..2), &mut sums, &mut y))?;
        gpu.replay(&mut graph)?;
        assert_eq!(gpu.download(&y)?, [2 + u32::from(has_clusters())]);
        Ok(())
    })
}

fn a_safe_fn_refuses_a_buffer_that_its_index_may_not_cover() -> Outcome {
    /// Its buffers take no memory.
    type Nothing = [u8; 0];
    #[kernels(
        source = "__global__ void k(const void* x) {} __global__ void sized(const void* x, size_t n) {}"
    )]
    unsafe extern "C" {
        #[link_name = "k"]
        #[grid(Grid::new(1, 1))]
        safe fn plain(x: &[Nothing]) {}

        #[link_name = "k"]
        #[large]
        #[grid(Grid::new(1, 1))]
        safe fn large(x: &[Nothing]) {}

        #[grid(Grid::new(1, 1))]
        safe fn sized(x: &[Nothing], #[len(x)] n: usize) {}
    }
    first().run(|gpu| {
        let x = gpu.zeros::<Nothing>(1 << 31)?;
        refused(
            plain(gpu, &x),
            ErrorKind::InvalidInput,
            &["`x` has 2147483648 elements", "`#[large]`"],
        );
        plain(gpu, &x.slice(1..))?;
        large(gpu, &x)?;
        sized(gpu, &x)?;
        Ok(())
    })
}
