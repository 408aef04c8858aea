//! cuSPARSE, against dense products.

use affinity_core::ErrorKind::{InvalidInput, LengthMismatch};
use affinity_core::sparse::Csr;
use affinity_core::{Float, Grid, kernels};

use super::{assert_close, small};
use crate::common::{first, refused};
use crate::harness::{Outcome, cases};

cases![
    agrees_with_the_dense_product,
    matrices_with_no_entries,
    malformed_matrices_are_refused,
    an_earlier_kernels_shared_memory_does_not_matter: GPU,
];

#[kernels(source = "__global__ void leave(int value) {
    __shared__ volatile int words[12000];
    for (int i = threadIdx.x; i < 12000; i += blockDim.x) words[i] = value;
}")]
unsafe extern "C" {
    #[grid(Grid::new(1000, 256))]
    safe fn leave(value: i32);
}

/// cuSPARSE's kernel for row offsets gets these shapes wrong.
fn an_earlier_kernels_shared_memory_does_not_matter() -> Outcome {
    for (rows, columns) in [(32, 1), (32, 16), (160, 32)] {
        let (entries, ones) = (rows * columns, vec![1.0_f32; 5120]);
        let offsets: Vec<_> = (0..=rows).map(|row| (row * columns) as u32).collect();
        let indices: Vec<_> = (0..entries).map(|entry| (entry % columns) as u32).collect();
        let y = first().run(|gpu| {
            let a = Csr::new(gpu, columns, &offsets, &indices, &ones[..entries])?;
            let (x, mut y) = (gpu.upload(&ones[..columns])?, gpu.upload(&ones[..=rows])?);
            leave(gpu, i32::try_from(entries).unwrap() - 1)?;
            gpu.sparse()?.spmv(1.0, &a, &x, 1.0, &mut y.slice_mut(..rows))?;
            gpu.download(&y)
        })?;
        assert_eq!(y, [vec![columns as f32 + 1.0; rows], vec![1.0]].concat());
    }
    Ok(())
}

fn agrees_with_the_dense_product() -> Outcome {
    fn check<T: Float + From<i8> + Into<f64>>(offset: usize) -> Outcome {
        let (rows, columns) = (37, 53);
        let mut dense: Vec<i8> = small(rows * columns, 1);
        for value in dense.iter_mut().filter(|value| value.abs() < 2) {
            *value = 0;
        }
        dense[..columns].fill(0);
        dense[5 * columns..7 * columns].fill(0);
        let (mut offsets, mut indices, mut values) = (vec![0], vec![], vec![]);
        for row in dense.chunks(columns) {
            for (column, &value) in (0..).zip(row).filter(|(_, value)| **value != 0) {
                indices.push(column);
                values.push(T::from(value));
            }
            offsets.push(values.len() as u32);
        }
        let x: Vec<T> = small(offset + columns, 2);
        let dot =
            |row: &[i8]| row.iter().zip(&x[offset..]).map(|(&a, &x)| f64::from(a) * x.into()).sum();
        let product: Vec<f64> = dense.chunks(columns).map(dot).collect();
        let times = |factor: f64| product.iter().map(|y| factor * y).collect::<Vec<_>>();

        first().run(|gpu| {
            let mut a = Csr::new(gpu, columns, &offsets, &indices, &values)?;
            assert_eq!((a.rows(), a.columns(), a.values().len()), (rows, columns, values.len()));
            assert_eq!(gpu.download(&a.indices().unwrap().1)?, indices);
            let (x, mut y) = (gpu.upload(&x)?, gpu.scratch::<T>(offset + rows)?);
            gpu.fill(&mut y.cast_mut()?, u8::MAX)?;
            let (x, mut y) = (x.slice(offset..), y.slice_mut(offset..));
            gpu.sparse()?.spmv(T::from(2), &a, &x, T::from(0), &mut y)?;
            assert_close(&gpu.download(&y)?, &times(2.0), 0.0);
            gpu.blas()?.scal(T::from(5), &mut a.values_mut())?;
            gpu.sparse()?.spmv(T::from(1), &a, &x, T::from(-1), &mut y)?;
            assert_close(&gpu.download(&y)?, &times(3.0), 0.0);
            Ok(())
        })
    }
    [0, 1]
        .into_iter()
        .try_for_each(|offset| check::<f32>(offset).and_then(|()| check::<f64>(offset)))
}

fn matrices_with_no_entries() -> Outcome {
    first().run(|gpu| {
        let (sparse, x) = (gpu.sparse()?, gpu.upload(&[f32::NAN; 3])?);
        let mut y = gpu.upload(&[1.0, 2.0])?;
        for columns in [3, 0] {
            let a = Csr::new(gpu, columns, &[0, 0, 0], &[], &[])?;
            assert!(a.values().is_empty() && a.indices().is_none());
            sparse.spmv(1.0, &a, &x.slice(..columns), 2.0, &mut y)?;
        }
        sparse.spmv(1.0, &Csr::new(gpu, 3, &[0], &[], &[])?, &x, 0.0, &mut y.slice_mut(..0))?;
        assert_eq!(gpu.download(&y)?, [4.0, 8.0]);
        Ok(())
    })
}

fn malformed_matrices_are_refused() -> Outcome {
    let faults: [(&[u32], [u32; 2], &str); 7] = [
        (&[], [0, 1], "must start with 0"),
        (&[1, 2], [0, 1], "must start with 0"),
        (&[0, 3], [0, 1], "end with 2"),
        (&[0, 9, 2], [0, 1], "row 1 ends before it starts"),
        (&[0, 1, 2], [0, 3], "row 1 has column index 3"),
        (&[0, 2], [1, 0], "row 0 do not increase"),
        (&[0, 2], [1, 1], "row 0 do not increase"),
    ];
    first().run(|gpu| {
        for (offsets, indices, phrase) in faults {
            refused(Csr::new(gpu, 3, offsets, &indices, &[1.0, 2.0]), InvalidInput, &[phrase]);
        }
        refused(Csr::new(gpu, 3, &[0, 1], &[0], &[1.0, 2.0]), LengthMismatch, &["`values`"]);
        refused(Csr::new(gpu, 1 << 31, &[0, 1], &[0], &[1.0]), InvalidInput, &["32-bit"]);

        let (sparse, a) = (gpu.sparse()?, Csr::new(gpu, 3, &[0, 1], &[2], &[1.0])?);
        let (x, mut y) = (gpu.zeros(3)?, gpu.zeros(2)?);
        refused(sparse.spmv(1.0, &a, &x.slice(1..), 0.0, &mut y), LengthMismatch, &["`x`"]);
        refused(sparse.spmv(1.0, &a, &x, 0.0, &mut y), LengthMismatch, &["`y`"]);
        Ok(())
    })
}
