//! Matrix products, as cuBLAS and cuBLASLt both take them.

pub(super) mod element;
pub(super) mod handles;
#[cfg(feature = "sim")]
pub(super) mod host;
pub(super) mod product;
pub(super) mod shape;
