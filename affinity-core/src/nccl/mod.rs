//! Collectives on NCCL, between the devices of one process or across processes and machines.
//!
//! A [`Communicator<N>`](Communicator) is one rank, and takes only device `N`'s buffers.
//! [`Communicator::all`] makes one for each device of this process, and [`Communicator::join`] one
//! from a rank, a world size and a [`UniqueId`]. [`Device::nccl`](crate::Device::nccl) gives its
//! calls. A [`group`] starts several calls at once, which is how one thread drives several ranks.
//!
//! ```
//! use std::time::Duration;
//! use affinity_core::nccl::{self, Communicator, Reduction};
//!
//! # affinity_core::configure("sim:3")?;
//! let ranks = Communicator::all(Duration::from_secs(60))?;
//! let mut shards = Vec::new();
//! for rank in &ranks {
//!     shards.push(rank.device().run(|gpu| gpu.upload(&[1.0f32, 2.0]))?);
//! }
//! nccl::group(|group| {
//!     for (rank, shard) in ranks.iter().zip(&mut shards) {
//!         group.member(rank.device().nccl(rank)?)?.all_reduce_in_place(shard, Reduction::Sum)?;
//!     }
//!     Ok(())
//! })?;
//! assert_eq!(shards[2].device().run(|gpu| gpu.download(&shards[2]))?, [3.0, 6.0]);
//! # Ok::<(), affinity_core::Error>(())
//! ```

mod call;
mod captured;
mod closer;
mod collectives;
mod communicator;
mod detour;
mod element;
mod group;
mod id;
mod join;
mod launch;
mod library;
mod link;
mod markers;
mod matcher;
mod mode;
mod poller;
mod rank;
mod remote;
#[cfg(feature = "sim")]
mod simulated;
#[cfg(not(feature = "sim"))]
#[path = "simulated/absent.rs"]
mod simulated;
mod watchdog;

pub use collectives::Nccl;
pub use communicator::Communicator;
pub use element::{Element, Reduction};
pub use group::{Group, group};
pub use id::UniqueId;
pub use mode::{Member, Mode, OnStream, Overlapped};
