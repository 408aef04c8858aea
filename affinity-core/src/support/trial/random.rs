//! Random numbers that are the same in every run, and lean on the edges.

/// Sizes around a vector, a warp and a block.
const EDGES: [i128; 30] = [
    0, 1, 2, 3, 4, 5, 7, 8, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 512,
    513, 1023, 1024, 1025, 2048, 4097,
];

/// The generator is `SplitMix64`.
#[derive(Default)]
pub(super) struct Random(u64);

impl Random {
    pub(super) fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub(super) fn below(&mut self, end: usize) -> usize {
        (self.bits() % end.max(1) as u64) as usize
    }

    pub(super) fn one_in(&mut self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// One of them, or the default if there is none.
    pub(super) fn pick<T: Copy + Default>(&mut self, among: &[T]) -> T {
        among.get(self.below(among.len())).copied().unwrap_or_default()
    }

    /// A size of at most `most`.
    pub(super) fn size(&mut self, most: usize) -> i128 {
        if self.one_in(4) {
            return self.below(most + 1) as i128;
        }
        self.pick(&EDGES[..EDGES.partition_point(|&edge| edge <= most as i128)])
    }

    /// Mostly `number`, and else its neighbour.
    pub(super) fn near(&mut self, number: i128) -> i128 {
        number.saturating_add(self.pick(&[0, 0, 0, 0, -1, 1]))
    }
}
