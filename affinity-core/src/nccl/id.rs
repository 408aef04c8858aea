//! The id by which the ranks of one communicator find each other.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result};

/// How an id of the simulator begins. A rank on a GPU must know that too, to refuse it.
pub(super) const SIMULATED: &[u8] = b"affinity simulator ";

/// Names one communicator that is yet to be made. One process makes it, and gives it to the others
/// as [bytes](Self::to_bytes) or as text, by any means.
///
/// It holds the network address at which its maker listens, so that process must live until all
/// ranks have joined. It serves one communicator only.
///
/// ```
/// # use affinity_core::nccl::UniqueId;
/// # affinity_core::configure("sim:1")?;
/// let id = UniqueId::new()?;
/// assert_eq!(id.to_string().parse::<UniqueId>()?, id);
/// assert_eq!(UniqueId::from_bytes(&id.to_bytes())?, id);
/// # Ok::<(), affinity_core::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct UniqueId(pub(super) [u8; Self::BYTES]);

impl UniqueId {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const BYTES: usize = 128;

    /// The bytes of the `ncclUniqueId`, which any NCCL program can use.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        self.0
    }

    /// Reads what [`to_bytes`](Self::to_bytes) or `ncclGetUniqueId` gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).map_err(|_| {
            Error::invalid(format!(
                "an NCCL id has {} bytes, but this has {}; pass all that `to_bytes` gave",
                Self::BYTES,
                bytes.len()
            ))
        })
    }
}

/// Hexadecimal digits, two for each byte.
impl fmt::Display for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// Reads what `Display` wrote. White space around it is ignored.
impl FromStr for UniqueId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |fault: String| {
            Error::invalid(format!(
                "an NCCL id is {} hexadecimal digits, but this {fault}; pass all that `to_string` gave",
                2 * Self::BYTES
            ))
        };
        let digit = |character: char| {
            let value = character.to_digit(16).and_then(|value| u8::try_from(value).ok());
            value.ok_or_else(|| refuse(format!("holds {character:?}")))
        };
        let digits = text.trim().chars().map(digit).collect::<Result<Vec<u8>>>()?;
        if digits.len() != 2 * Self::BYTES {
            return Err(refuse(format!("has {}", digits.len())));
        }
        Ok(Self(std::array::from_fn(|index| digits[2 * index] << 4 | digits[2 * index + 1])))
    }
}

impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "UniqueId({})", self.to_string().trim_end_matches("00"))
    }
}
