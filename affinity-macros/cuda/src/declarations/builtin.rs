//! The number types of C++ and of the toolkit's headers.

use crate::token::{Sym, sym};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Bool,
    /// Of this many bytes. A plain `char` and an enum have no sign to speak of.
    Integer {
        bytes: usize,
        is_signed: Option<bool>,
    },
    E4M3,
    E5M2,
    /// Any other float of 8 bits or fewer, in a byte. Rust has no such type.
    Narrow,
    Half,
    BFloat16,
    Float,
    Double,
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::E4M3 | Self::E5M2 | Self::Narrow => 1,
            Self::Half | Self::BFloat16 => 2,
            Self::Float => 4,
            Self::Double => 8,
            Self::Integer { bytes, .. } => bytes,
        }
    }
}

const LONG_BYTES: usize = if cfg!(windows) { 4 } else { 8 };

const INT64: &str = if cfg!(windows) { "long long" } else { "long" };
const UINT64: &str = if cfg!(windows) { "unsigned long long" } else { "unsigned long" };

fn integer(bytes: usize, is_signed: bool) -> Scalar {
    Scalar::Integer { bytes, is_signed: Some(is_signed) }
}

pub fn is_keyword(word: Sym) -> bool {
    matches!(word, sym::VOID | sym::BOOL | sym::FLOAT | sym::DOUBLE | sym::SIGNED | sym::UNSIGNED)
        || matches!(word, sym::CHAR | sym::SHORT | sym::INT | sym::LONG | sym::INT128)
}

/// The type that keywords such as `unsigned long` spell.
pub fn spelt(words: &[Sym]) -> Option<(Scalar, String)> {
    let count = |word| words.iter().filter(|&&found| found == word).count();
    let is_unsigned = words.contains(&sym::UNSIGNED);
    let (bytes, name) = match words {
        [sym::BOOL] => return Some((Scalar::Bool, "bool".into())),
        [sym::FLOAT] => return Some((Scalar::Float, "float".into())),
        [sym::DOUBLE] => return Some((Scalar::Double, "double".into())),
        [sym::CHAR] => return Some((Scalar::Integer { bytes: 1, is_signed: None }, "char".into())),
        [sym::INT] => (4, "int"),
        _ if words
            .iter()
            .any(|word| matches!(*word, sym::VOID | sym::BOOL | sym::FLOAT | sym::DOUBLE)) =>
        {
            return None;
        }
        _ if count(sym::CHAR) > 0 => (1, if is_unsigned { "char" } else { "signed char" }),
        _ if count(sym::SHORT) > 0 => (2, "short"),
        _ if count(sym::INT128) > 0 => (16, "__int128"),
        _ if count(sym::LONG) == 1 => (LONG_BYTES, "long"),
        _ if count(sym::LONG) > 1 => (8, "long long"),
        _ => (4, "int"),
    };
    Some((
        integer(bytes, !is_unsigned),
        if is_unsigned { format!("unsigned {name}") } else { name.into() },
    ))
}

/// The type of this name in the standard headers or the toolkit's: its number, how many of that it
/// holds, and how a demangled symbol spells it.
pub fn named(name: &str) -> Option<(Scalar, usize, &str)> {
    Some(match name {
        "size_t" | "uint64_t" | "uintptr_t" | "uintmax_t" => (integer(8, false), 1, UINT64),
        "int64_t" | "ptrdiff_t" | "intptr_t" | "intmax_t" | "ssize_t" => {
            (integer(8, true), 1, INT64)
        }
        "uint32_t" | "uint" => (integer(4, false), 1, "unsigned int"),
        "int32_t" => (integer(4, true), 1, "int"),
        "uint16_t" | "ushort" => (integer(2, false), 1, "unsigned short"),
        "int16_t" => (integer(2, true), 1, "short"),
        "uint8_t" | "__nv_fp8_storage_t" => (integer(1, false), 1, "unsigned char"),
        "int8_t" => (integer(1, true), 1, "signed char"),
        "ulong" => (integer(LONG_BYTES, false), 1, "unsigned long"),
        "cudaTextureObject_t" | "cudaSurfaceObject_t" => {
            (integer(8, false), 1, "unsigned long long")
        }
        "__uint128_t" => (integer(16, false), 1, "unsigned __int128"),
        "__int128_t" => (integer(16, true), 1, "__int128"),
        "half" | "__half" | "nv_half" | "__nv_half" => (Scalar::Half, 1, "__half"),
        "half2" | "__half2" | "nv_half2" | "__nv_half2" => (Scalar::Half, 2, "__half2"),
        "nv_bfloat16" | "__nv_bfloat16" => (Scalar::BFloat16, 1, "__nv_bfloat16"),
        "nv_bfloat162" | "__nv_bfloat162" => (Scalar::BFloat16, 2, "__nv_bfloat162"),
        "__nv_fp8_e4m3" => (Scalar::E4M3, 1, name),
        "__nv_fp8x2_e4m3" => (Scalar::E4M3, 2, name),
        "__nv_fp8x4_e4m3" => (Scalar::E4M3, 4, name),
        "__nv_fp8_e5m2" => (Scalar::E5M2, 1, name),
        "__nv_fp8x2_e5m2" => (Scalar::E5M2, 2, name),
        "__nv_fp8x4_e5m2" => (Scalar::E5M2, 4, name),
        "__nv_fp8_e8m0" => (Scalar::Narrow, 1, name),
        "cuComplex" | "cuFloatComplex" | "cufftComplex" => (Scalar::Float, 2, "float2"),
        "cuDoubleComplex" | "cufftDoubleComplex" => (Scalar::Double, 2, "double2"),
        "dim3" => (integer(4, false), 3, name),
        _ => vector(name).map(|(scalar, lanes)| (scalar, lanes, name))?,
    })
}

fn vector(name: &str) -> Option<(Scalar, usize)> {
    let (element, lanes) = name.split_at_checked(name.len().checked_sub(1)?)?;
    let lanes = lanes.parse().ok().filter(|lanes| (1..=4).contains(lanes))?;
    let bytes = match element.strip_prefix('u').unwrap_or(element) {
        _ if element == "float" => return Some((Scalar::Float, lanes)),
        _ if element == "double" => return Some((Scalar::Double, lanes)),
        "char" => 1,
        "short" => 2,
        "int" => 4,
        "long" => LONG_BYTES,
        "longlong" => 8,
        _ => return None,
    };
    Some((integer(bytes, !element.starts_with('u')), lanes))
}
