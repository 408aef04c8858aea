//! Steps of an engine and of a prover, written as a user would: each result is allocated, and dropped after its last use.

use affinity_core::half::f16;
use affinity_core::{
    Active, Bound, Device, DeviceSlice, DeviceVec, Grid, Result, Synchronous, kernels,
};

#[kernels(file = "benches/speed/workloads.cu")]
unsafe extern "C" {
    #[grid(Grid::new(y.len().div_ceil(4), 128))]
    fn gemv(w: &[f16], x: &[f16], y: &mut [f16], #[len(y)] rows: i32, #[len(x)] k: i32);

    #[grid(Grid::new(y.len().div_ceil(4), 128))]
    fn gemv_restrict(w: &[f16], x: &[f16], y: &mut [f16], #[len(y)] rows: i32, #[len(x)] k: i32);

    #[grid(Grid::new(y.len().div_ceil(128), 128))]
    fn mix(
        a: &[f16],
        b: &[f16],
        y: &mut [f16],
        #[len(a, y)] n: i32,
        #[len(b)] wrap: i32,
        shift: i32,
    );

    #[grid(Grid::new(y.len().div_ceil(128), 128))]
    fn mix_restrict(
        a: &[f16],
        b: &[f16],
        y: &mut [f16],
        #[len(a, y)] n: i32,
        #[len(b)] wrap: i32,
        shift: i32,
    );

    #[grid(Grid::for_len(x.len()))]
    safe fn seed(x: &mut [f16], #[len(x)] n: u32, start: u32);

    #[grid(Grid::for_len(a.len()))]
    #[requires(flag.len() == 1)]
    pub safe fn note_difference(a: &[u16], b: &[u16], flag: &mut [u32], #[len(a, b)] n: u32);
}

pub type Vector = DeviceVec<0, f16>;
type Slice = DeviceSlice<0, f16>;

pub fn random(gpu: &Device<0, Bound>, len: usize, start: usize) -> Vector {
    let mut x = gpu.scratch(len).unwrap();
    seed(gpu, &mut x, (977 * start) as u32).map(|()| x).unwrap()
}

#[derive(Clone, Copy)]
pub enum Shape {
    Decoder {
        width: usize,
        keys: usize,
        inner: usize,
        layers: usize,
        experts: usize,
    },
    /// Each is transformed by itself, in passes.
    Columns {
        count: usize,
        passes: usize,
        len: usize,
    },
    /// A chain of cuBLAS's products of square matrices, each followed by a kernel.
    #[cfg(feature = "cublas")]
    Products {
        count: usize,
        side: usize,
    },
}

pub struct Workload {
    shape: Shape,
    /// In the order of their use.
    weights: Vec<Vector>,
    /// Whether its kernels' pointers are `__restrict__`.
    is_restrict: bool,
}

impl Workload {
    pub fn new(gpu: &Device<0, Bound>, shape: Shape, is_restrict: bool) -> Self {
        let lengths = match shape {
            Shape::Decoder { width, keys, inner, layers, experts } => {
                let rows = [vec![width, keys, keys, width], vec![inner; 3 * experts]].concat();
                rows.repeat(layers).iter().map(|rows| rows * width).collect()
            }
            Shape::Columns { .. } => Vec::new(),
            #[cfg(feature = "cublas")]
            Shape::Products { count, side } => vec![side * side; count],
        };
        let weights =
            lengths.into_iter().enumerate().map(|(at, len)| random(gpu, len, at + 2)).collect();
        Self { shape, weights, is_restrict }
    }

    /// Of its input, and of its output.
    pub fn len(&self) -> usize {
        match self.shape {
            Shape::Decoder { width, .. } => width,
            Shape::Columns { count, len, .. } => count * len,
            #[cfg(feature = "cublas")]
            Shape::Products { side, .. } => side * side,
        }
    }

    fn times<S: Active>(&self, gpu: &Device<0, S>, w: &Slice, x: &Slice) -> Result<Vector> {
        let mut y = gpu.scratch(w.len() / x.len())?;
        unsafe {
            if self.is_restrict {
                gemv_restrict(gpu, w, x, &mut y)
            } else {
                gemv(gpu, w, x, &mut y)
            }
        }
        .map(|()| y)
    }

    fn mix_into<S: Active>(
        &self,
        gpu: &Device<0, S>,
        [a, b]: [&Slice; 2],
        y: &mut Slice,
        shift: i32,
    ) -> Result<()> {
        unsafe {
            if self.is_restrict {
                mix_restrict(gpu, a, b, y, shift)
            } else {
                mix(gpu, a, b, y, shift)
            }
        }
    }

    fn mix<S: Active>(&self, gpu: &Device<0, S>, both: [&Slice; 2], shift: i32) -> Result<Vector> {
        let mut y = gpu.scratch(both[0].len())?;
        self.mix_into(gpu, both, &mut y, shift).map(|()| y)
    }

    fn layer<S: Active>(
        &self,
        gpu: &Device<0, S>,
        weights: &[Vector],
        x: &Slice,
    ) -> Result<Vector> {
        let (times, mix) = (
            |w: &Slice, x: &Slice| self.times(gpu, w, x),
            |a: &Slice, b: &Slice| self.mix(gpu, [a, b], 1),
        );
        let normed = mix(x, x)?;
        let (q, k, v) = (
            times(&weights[0], &normed)?,
            times(&weights[1], &normed)?,
            times(&weights[2], &normed)?,
        );
        let (q, k) = (mix(&q, &q)?, mix(&k, &k)?);
        let attended = mix(&q, &mix(&k, &v)?)?;
        let x = mix(x, &times(&weights[3], &attended)?)?;
        let normed = mix(&x, &x)?;
        let expert =
            |w: &[Vector]| times(&w[2], &mix(&times(&w[0], &normed)?, &times(&w[1], &normed)?)?);
        let terms = weights[4..].chunks(3).map(expert).collect::<Result<Vec<_>>>()?;
        terms.iter().try_fold(x, |x, term| mix(&x, term))
    }

    /// `shift` is a number that some of its kernels are given.
    pub fn step<S: Active + Synchronous>(
        &self,
        gpu: &Device<0, S>,
        input: &Slice,
        output: &mut Slice,
        shift: i32,
    ) -> Result<()> {
        match self.shape {
            Shape::Decoder { experts, .. } => {
                let first = self.mix(gpu, [input, input], shift)?;
                let x = self
                    .weights
                    .chunks(4 + 3 * experts)
                    .try_fold(first, |x, weights| self.layer(gpu, weights, &x))?;
                self.mix_into(gpu, [&x, &x], output, shift)
            }
            Shape::Columns { count, passes, len } => (0..count).try_for_each(|column| {
                let (part, shift) =
                    (column * len..(column + 1) * len, |pass: usize| shift + (1 << (pass % 8)));
                let input = input.slice(part.clone());
                let first = self.mix(gpu, [&input, &input], shift(0))?;
                let x = (1..passes - 1)
                    .try_fold(first, |x, pass| self.mix(gpu, [&x, &x], shift(pass)))?;
                self.mix_into(gpu, [&x, &x], &mut output.slice_mut(part), shift(passes))
            }),
            #[cfg(feature = "cublas")]
            Shape::Products { side, .. } => {
                let x = self.weights.iter().try_fold(
                    self.mix(gpu, [input, input], shift)?,
                    |x, w| {
                        let mut y = gpu.scratch::<f16>(x.len())?;
                        gpu.blas()?.gemm(
                            affinity_core::blas::Gemm::new(side, side, side),
                            w,
                            &x,
                            &mut y,
                        )?;
                        self.mix(gpu, [&y, &x], shift)
                    },
                )?;
                self.mix_into(gpu, [&x, &x], output, shift)
            }
        }
    }
}
