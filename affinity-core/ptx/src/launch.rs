//! What a kernel is run with.

use std::cell::Cell;
use std::ops::Range;

use crate::unwritten::Parts;

/// The memory that a kernel may reach other than through its buffers: the module's variables, and
/// what the pointers that it loads point to.
pub trait Memory {
    /// The allocation that holds an address: where it starts, and its bytes.
    ///
    /// The error says what is there instead, to follow "which is", as in "freed memory".
    fn allocation(&self, address: u64) -> Result<(u64, &[Cell<u8>]), String>;

    /// The parts of a range, in a buffer or an allocation, that hold no written value.
    fn unwritten(&self, _range: Range<u64>) -> Parts {
        Parts::new()
    }

    /// Takes those parts as they are after a launch.
    fn set_unwritten(&self, _range: Range<u64>, _parts: Parts) {}
}

pub(crate) enum Value<'a> {
    Bytes(&'a [u8]),
    Buffer { address: u64, bytes: &'a [Cell<u8>], element: usize, is_writable: bool },
}

/// One argument of a launch, with its name for messages.
pub struct Argument<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: Value<'a>,
    /// Where it lies in the parameter before it, if it is a field.
    pub(crate) field: Option<usize>,
}

impl<'a> Argument<'a> {
    /// A value passed by copy.
    pub fn value(name: &'a str, bytes: &'a [u8]) -> Self {
        Self { name, value: Value::Bytes(bytes), field: None }
    }

    /// A buffer that the kernel may only read, with elements of `element` bytes. The kernel gets
    /// `address`.
    pub fn buffer(name: &'a str, address: u64, bytes: &'a [Cell<u8>], element: usize) -> Self {
        Self {
            name,
            value: Value::Buffer { address, bytes, element, is_writable: false },
            field: None,
        }
    }

    /// A buffer that the kernel may write too. It must overlap no other, or races may be missed.
    pub fn buffer_mut(name: &'a str, address: u64, bytes: &'a [Cell<u8>], element: usize) -> Self {
        Self {
            name,
            value: Value::Buffer { address, bytes, element, is_writable: true },
            field: None,
        }
    }

    /// The same, as the field at `offset` of the last argument that is none. Fields come in the order of their offsets.
    #[must_use]
    pub fn in_struct(self, offset: usize) -> Self {
        Self { field: Some(offset), ..self }
    }
}

/// The checks that can be changed. Bounds and alignment are always checked.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Checks {
    /// Whether a race on shared or global memory is an error.
    pub races: bool,
    /// Whether it is an error that some threads go round a barrier, or wait at another one. A
    /// deadlock always is.
    pub barriers: bool,
    /// Whether it is an error that a value from unwritten memory decides a branch or an address. Without it, all
    /// that the kernel writes counts as written.
    pub unwritten: bool,
    /// How many instructions the warps of one block may execute in all.
    pub instruction_limit: u64,
}

impl Checks {
    /// Every check, and a limit of 20 million instructions.
    pub const ALL: Self =
        Self { races: true, barriers: true, unwritten: true, instruction_limit: 20_000_000 };
}

/// One launch of a kernel.
#[non_exhaustive]
pub struct Launch<'a> {
    /// The kernel's name in messages.
    pub name: &'a str,
    /// The grid's size in blocks.
    pub blocks: [u32; 3],
    /// A block's size in threads.
    pub threads: [u32; 3],
    /// One for each parameter, followed by its [fields](Argument::in_struct).
    pub arguments: &'a [Argument<'a>],
    /// The bytes of dynamic shared memory.
    pub shared: u32,
    /// Whether all blocks run at once, and may wait for the whole grid.
    pub is_cooperative: bool,
    /// The address of each of the [module's variables](crate::Module::variables), in `memory`.
    pub variables: &'a [u64],
    /// Without it, the kernel reaches only its buffers.
    pub memory: Option<&'a dyn Memory>,
    /// What is checked.
    pub checks: Checks,
}

impl<'a> Launch<'a> {
    /// A launch with every check, and no memory but its buffers.
    pub fn new(
        name: &'a str,
        blocks: [u32; 3],
        threads: [u32; 3],
        arguments: &'a [Argument<'a>],
    ) -> Self {
        Self {
            name,
            blocks,
            threads,
            arguments,
            shared: 0,
            is_cooperative: false,
            variables: &[],
            memory: None,
            checks: Checks::ALL,
        }
    }
}
