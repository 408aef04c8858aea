//! NCCL's reductions, on the host.

use bytemuck::Pod;
use half::{bf16, f16};

use crate::nccl::element::{Reduction, Type};

/// Combines one slice of elements for each rank into `target`.
#[expect(clippy::cast_precision_loss, reason = "a world size is small")]
pub(super) fn reduce(element: Type, how: Reduction, ranks: &[&[u8]], target: &mut [u8]) {
    macro_rules! with {
        ($type:ident, $add:expr, $multiply:expr, $average:expr) => {
            match how {
                Reduction::Sum => fold::<$type>(ranks, target, $add, |sum| sum),
                Reduction::Product => fold::<$type>(ranks, target, $multiply, |product| product),
                Reduction::Max => fold(ranks, target, $type::max, |max| max),
                Reduction::Min => fold(ranks, target, $type::min, |min| min),
                Reduction::Average => fold::<$type>(ranks, target, $add, $average),
            }
        };
    }
    macro_rules! integer {
        ($type:ident) => {
            with!($type, $type::wrapping_add, $type::wrapping_mul, |sum| {
                $type::try_from(i128::from(sum) / ranks.len() as i128).unwrap_or(sum)
            })
        };
    }
    macro_rules! float {
        ($type:ident, $count:expr) => {
            with!($type, |a, b| a + b, |a, b| a * b, |sum| sum / $count)
        };
    }
    match element {
        Type::I8 => integer!(i8),
        Type::U8 => integer!(u8),
        Type::I32 => integer!(i32),
        Type::U32 => integer!(u32),
        Type::I64 => integer!(i64),
        Type::U64 => integer!(u64),
        Type::F16 => float!(f16, f16::from_f32(ranks.len() as f32)),
        Type::F32 => float!(f32, ranks.len() as f32),
        Type::F64 => float!(f64, ranks.len() as f64),
        Type::Bf16 => float!(bf16, bf16::from_f32(ranks.len() as f32)),
    }
}

fn fold<T: Pod>(
    ranks: &[&[u8]],
    target: &mut [u8],
    combine: fn(T, T) -> T,
    finish: impl Fn(T) -> T,
) {
    let size = size_of::<T>();
    for (index, element) in target.chunks_exact_mut(size).enumerate() {
        let of = |rank: &&[u8]| bytemuck::pod_read_unaligned(&rank[index * size..][..size]);
        if let Some(value) = ranks.iter().map(of).reduce(combine) {
            element.copy_from_slice(bytemuck::bytes_of(&finish(value)));
        }
    }
}
