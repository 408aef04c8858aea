//! The id by which the ranks of one communicator find each other.

use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

use super::library::Library;
use super::remote;
use crate::base::process;
use crate::registry;
use crate::{Error, Result};

/// How an id of the simulator begins. Its process's id follows.
const SIMULATED: &[u8] = b"affinity simulator ";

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
pub struct UniqueId([u8; Self::BYTES]);

fn simulated_here() -> Vec<u8> {
    [SIMULATED, &std::process::id().to_le_bytes()].concat()
}

impl UniqueId {
    /// The length of [`to_bytes`](Self::to_bytes).
    pub const BYTES: usize = 128;

    /// Makes a fresh id, and starts listening for its ranks.
    pub fn new() -> Result<Self> {
        let id = Self::for_this_process()?;
        // With this variable each process may make the id for itself, and all must get the same bytes.
        if id.0.starts_with(SIMULATED) || std::env::var_os("NCCL_COMM_ID").is_some() {
            return Ok(id);
        }
        Ok(remote::invite(id.0).map_or(id, Self))
    }

    /// An id whose ranks need no sockets to compare their calls.
    pub(super) fn for_this_process() -> Result<Self> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        process::check()?;
        let mut id = Self([0; Self::BYTES]);
        if registry::map()?.driver.host().is_some() {
            let mut name = simulated_here();
            name.extend(COUNT.fetch_add(1, Ordering::Relaxed).to_le_bytes());
            id.0[..name.len()].copy_from_slice(&name);
        } else {
            Library::get()?.fill_id(&mut id)?;
        }
        Ok(id)
    }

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

    /// Refuses an id that this back end could never meet its peers by.
    pub(super) fn check_origin(&self, simulated: bool) -> Result<()> {
        if simulated && !self.0.starts_with(&simulated_here()) {
            Err(Error::invalid(
                "this id was not made in this process, and simulated devices reach no other; \
                 run the ranks as threads, or on GPUs",
            ))
        } else if !simulated && self.0.starts_with(SIMULATED) {
            Err(Error::invalid(
                "this id was made on the simulator, but this rank is on a GPU; \
                 make it in a process whose AFFINITY_DEVICES names GPUs",
            ))
        } else {
            Ok(())
        }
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
