//! The arguments of one call.

use super::inputs::Inputs;

#[derive(Clone, PartialEq)]
pub(super) struct Call {
    /// One for each knob.
    pub(super) numbers: Vec<i128>,
    /// What each input has in memory.
    pub(super) contents: Vec<Vec<u8>>,
}

impl Call {
    /// The same with other numbers. A buffer that gets shorter loses its end, or else its start.
    pub(super) fn resized(&self, inputs: &Inputs, numbers: &[i128], keeps_start: bool) -> Self {
        let contents = inputs.all.iter().zip(&self.contents).map(|(input, old)| {
            let bytes = input.len(numbers) * input.bytes;
            let start = if keeps_start { 0 } else { old.len().saturating_sub(bytes) };
            let mut new = old[start..].to_vec();
            new.resize(bytes, 0);
            new
        });
        Self { numbers: numbers.to_vec(), contents: contents.collect() }
    }
}
