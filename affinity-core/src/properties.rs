//! What a token can tell about its GPU.

use crate::{Device, Result};

/// # Properties
impl<const N: usize, S> Device<N, S> {
    /// The GPU's product name, such as `NVIDIA H100 80GB HBM3`.
    pub fn name(&self) -> &'static str {
        &self.queue().slot.properties.name
    }

    /// The GPU's UUID as `nvidia-smi` prints it, `GPU-` included. Two slots on one GPU share it.
    pub fn uuid(&self) -> String {
        let hex = format!("{:032x}", u128::from_be_bytes(self.queue().slot.properties.uuid));
        format!(
            "GPU-{}-{}-{}-{}-{}",
            &hex[..8],
            &hex[8..12],
            &hex[12..16],
            &hex[16..20],
            &hex[20..]
        )
    }

    /// The GPU's PCI address, as `domain:bus:device.function`.
    pub fn pci_address(&self) -> &'static str {
        &self.queue().slot.properties.pci_address
    }

    /// The GPU's compute capability, as major and minor number.
    pub fn compute_capability(&self) -> (u32, u32) {
        self.queue().slot.properties.capability
    }

    /// The bytes of memory that the GPU has.
    pub fn total_memory(&self) -> usize {
        self.queue().slot.total_memory
    }

    /// The bytes that nobody holds on the GPU. What [the pool](Self::pool_spare) keeps is not free.
    pub fn free_memory(&self) -> Result<usize> {
        let slot = self.queue().slot;
        slot.with(|| slot.driver.memory_info()).map(|(free, _)| free)
    }
}
