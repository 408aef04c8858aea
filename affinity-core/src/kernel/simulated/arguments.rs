//! A launch's arguments, kept until its work runs, and as a host body takes them.

use bytemuck::{CheckedBitPattern, Pod};
use smallvec::SmallVec;

use crate::driver::Access;
use crate::driver::host::HostMemory;
use crate::kernel::arguments::Arg;

/// One argument, for as long as the launch is queued.
pub(super) struct Given {
    /// The bytes that the kernel gets.
    pub(super) value: SmallVec<[u8; 16]>,
    /// A buffer's memory, and its length, which that does not show if its elements have no bytes.
    pub(super) buffer: Option<(Access, usize)>,
    /// The number of its parameter, and its offset in that if it is a field.
    pub(super) param: usize,
    pub(super) field: Option<usize>,
}

impl Given {
    /// Each argument followed by its fields, and the memory of those that are buffers.
    pub(super) fn all<const N: usize>(args: &[Arg<'_, N>]) -> (Vec<Self>, Vec<Access>) {
        let buffer = |arg: &Arg<'_, N>| arg.elements().map(|len| (arg.usage().access(), len));
        let given = |param, field, arg: &Arg<'_, N>| Self {
            value: arg.value.into(),
            buffer: buffer(arg),
            param,
            field,
        };
        let mut all = Vec::new();
        for (param, arg) in args.iter().enumerate() {
            all.push(given(param, None, arg));
            all.extend(arg.fields().iter().map(|field| given(param, Some(field.offset()), field)));
        }
        let accesses = all.iter().filter_map(|given| Some(given.buffer?.0)).collect();
        (all, accesses)
    }

    /// The size of a buffer's elements, or 1 if it has none.
    pub(super) fn element(&self) -> usize {
        self.buffer.and_then(|(access, len)| access.bytes.checked_div(len)).unwrap_or(1)
    }
}

/// A launch's arguments for its host body, to be taken in the order of the parameters. The block's
/// variables come after them, as buffers of one element.
pub struct HostArgs<'a> {
    given: std::slice::Iter<'a, Given>,
    memory: HostMemory<'a>,
}

impl<'a> HostArgs<'a> {
    pub(super) fn new(given: &'a [Given], memory: HostMemory<'a>) -> Self {
        Self { given: given.iter(), memory }
    }

    /// Whether the next argument, an optional buffer, is there. A `None` is passed over.
    pub fn is_some(&mut self) -> bool {
        let is_some = self.given.as_slice()[0].buffer.is_some();
        if !is_some {
            self.given.next();
        }
        is_some
    }

    /// Passes over the bytes of a struct, as its fields follow.
    pub(crate) fn enter_struct(&mut self) {
        self.given.next();
    }

    /// The next value passed by copy.
    pub(crate) fn scalar<T: CheckedBitPattern>(&mut self) -> T {
        let given = self.given.next().expect("a host body has one argument per parameter");
        bytemuck::checked::pod_read_unaligned(&given.value)
    }

    /// The next buffer, to read.
    pub(crate) fn slice<T: Pod>(&mut self) -> &'a [T] {
        let len = self.next_len();
        self.memory.elements(len)
    }

    /// The next buffer, to write.
    pub(crate) fn slice_mut<T: Pod>(&mut self) -> &'a mut [T] {
        let len = self.next_len();
        self.memory.elements_mut(len)
    }

    fn next_len(&mut self) -> usize {
        self.given.next().and_then(|given| given.buffer).map_or(1, |(_, len)| len)
    }
}
