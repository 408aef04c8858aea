//! Making up what is in a call's buffers and variables.

use super::call::Call;
use super::inputs::{Input, Inputs};
use super::random::Random;

/// After about this many words, a buffer repeats itself.
const PERIOD: usize = 1031;

#[derive(Clone, Copy, Default)]
enum Style {
    #[default]
    Zeros,
    Rising,
    Falling,
    /// Indices that suit a buffer of the call, unless that is empty.
    Below,
    /// Numbers of the call, and their neighbours.
    Near,
    /// As `Below`, with an extreme number here and there.
    Spiked,
    Extreme,
    Bits,
}

pub(super) fn call(inputs: &Inputs, numbers: Vec<i128>, random: &mut Random) -> Call {
    use Style::{Below, Bits, Extreme, Falling, Near, Rising, Spiked, Zeros};
    // In a tame call a kernel is likely to get past its own checks of indices.
    let styles: &[_] = if random.one_in(2) {
        &[Zeros, Below, Below]
    } else {
        &[Zeros, Rising, Falling, Below, Near, Near, Spiked, Extreme, Bits]
    };
    let mut integers = inputs.integers(&numbers);
    integers.push(2);
    let each = inputs.all.iter();
    let each =
        each.map(|one| contents(one, one.len(&numbers), random.pick(styles), &integers, random));
    Call { contents: each.collect(), numbers }
}

fn contents(
    input: &Input,
    len: usize,
    style: Style,
    integers: &[i128],
    random: &mut Random,
) -> Vec<u8> {
    let period = PERIOD.div_ceil(input.words.len().max(1)).min(len);
    let (mut bytes, end) = (vec![0; period * input.bytes], random.pick(integers).max(0) as usize);
    for (index, element) in bytes.chunks_mut(input.bytes.max(1)).enumerate() {
        for word in &input.words {
            let number = match style {
                Style::Zeros => 0,
                Style::Rising => word.of_integer(index as i128),
                Style::Falling => word.of_integer((len - 1 - index) as i128),
                Style::Spiked if random.one_in(period.min(64)) => word.extreme(random),
                Style::Below | Style::Spiked => word.of_integer(random.below(end) as i128),
                Style::Near => {
                    let number = random.pick(integers);
                    word.of_integer(random.near(number))
                }
                Style::Extreme => word.extreme(random),
                Style::Bits => random.bits().into(),
            };
            word.write(element, number);
        }
    }
    let mut bytes = bytes.repeat(len.div_ceil(period.max(1)));
    bytes.truncate(len * input.bytes);
    bytes
}
