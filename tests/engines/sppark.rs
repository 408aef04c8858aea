//! sppark's NTT over the Goldilocks field, launched as its own host code does.

use affinity_core::{Grid, Result, kernels};

use crate::Gpu;

const P: u64 = 0xffff_ffff_0000_0001;
const LOG_LEN: u32 = 12;
/// That of the largest transform that its tables serve.
const LOG_MOST: u32 = 28;

#[kernels(
    file = ["target/sppark/sppark/ff/goldilocks.hpp", "target/sppark/sppark/ntt/ntt.cuh"],
    include = ["target/sppark/sppark"],
    define = ["FEATURE_GOLDILOCKS"]
)]
unsafe extern "C" {
    #[link_name = "generate_twiddles<fr_t>"]
    fn inner_twiddles(d_twiddles: &mut [u64], nbits: u32, root: u64);

    #[link_name = "generate_partial_twiddles<fr_t>"]
    fn partial_twiddles(roots: &mut [u64], root_of_unity: u64);

    #[link_name = "generate_plus_one_twiddles<fr_t>"]
    fn plus_one_twiddles(d_plus_one_twiddles: &mut [u64], root_of_unity: u64);

    #[link_name = "bit_rev_permutation<fr_t>"]
    fn reverse_bits(d_out: &mut [u64], d_in: &[u64], lg_domain_size: u32);

    #[link_name = "_CT_NTT<1, false, fr_t>"]
    fn butterflies(
        d_inout: &mut [u64],
        lg_domain_size: u32,
        stage: u32,
        iterations: u32,
        d_partial_twiddles: &[u64],
        d_plus_one_twiddles: &[u64],
        d_inner_twiddles: &[u64],
        is_intt: bool,
        d_domain_size_inverse: u64,
    );
}

fn times(a: u64, b: u64) -> u64 {
    (u128::from(a) * u128::from(b) % u128::from(P)) as u64
}

fn power(base: u64, exponent: u64) -> u64 {
    (0..64)
        .rev()
        .fold(1, |x, bit| times(times(x, x), if exponent >> bit & 1 == 1 { base } else { 1 }))
}

fn root(log_len: u32) -> u64 {
    power(7, (P - 1) >> log_len)
}

pub fn check_ntt(gpu: &Gpu) -> Result<()> {
    let len = 1 << LOG_LEN;
    let values: Vec<_> = (1..=len as u64).map(|i| times(i * i, 0x9e37_79b9_7f4a_7c15)).collect();
    let (x, mut y) = (gpu.upload(&values)?, gpu.zeros(len)?);
    let (mut inner, mut partial, mut plus_one) =
        (gpu.zeros(512)?, gpu.zeros(4 * 128)?, gpu.zeros(13 * 1024)?);
    // SAFETY: the grids and the tables' sizes are those of sppark's own launchers.
    unsafe {
        inner_twiddles(gpu, Grid::new(1, 512), &mut inner, 9, root(10))?;
        partial_twiddles(gpu, Grid::new(2, 64), &mut partial, root(LOG_MOST))?;
        plus_one_twiddles(gpu, Grid::new(1, 1024), &mut plus_one, root(LOG_MOST))?;
        reverse_bits(gpu, Grid::for_len(len), &mut y, &x, LOG_LEN)?;
        for stage in [0, 6] {
            let grid = Grid::new(len / 64, 32).shared_memory(32 * 8);
            butterflies(
                gpu, grid, &mut y, LOG_LEN, stage, 6, &partial, &plus_one, &inner, false, 0,
            )?;
        }
    }
    let evaluate = |index| {
        let point = power(root(LOG_LEN), index);
        values.iter().rev().fold(0, |sum, &value| {
            ((u128::from(times(sum, point)) + u128::from(value)) % u128::from(P)) as u64
        })
    };
    assert!(gpu.download(&y)?.into_iter().map(|value| value % P).eq((0..len as u64).map(evaluate)));
    println!("sppark's Goldilocks NTT of 2^{LOG_LEN} elements agrees with the host");
    Ok(())
}
