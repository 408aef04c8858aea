//! A decoded kernel: what `decode` makes, and `run` runs.

use std::collections::HashMap;
use std::ops::Range;

use crate::arithmetic::matrix::Product;
use crate::arithmetic::{Compute, Mode, Operands, Spread};
use crate::types::{Register, Space, Type};

/// Where the spaces lie among generic addresses, above those of any host or simulated device.
/// Each has 32 bits.
pub(crate) mod window {
    pub(crate) const SHARED: u64 = 0x7100 << 48;
    pub(crate) const LOCAL: u64 = 0x7200 << 48;
    pub(crate) const PARAMETERS: u64 = 0x7300 << 48;
    /// The memory through which the blocks of a cooperative launch wait for each other.
    pub(crate) const GRID: u64 = 0x7500 << 48;
    pub(crate) const FUNCTIONS: u64 = 0x7400 << 48;

    pub(crate) fn of(address: u64) -> u64 {
        address & u64::MAX << 32
    }
}

/// Shared variable `n` starts at `n + 1` times this, so that running off one reaches no other.
pub(crate) const SHARED_SPACING: u64 = 1 << 20;
/// The local address of a thread's first byte.
pub(crate) const LOCAL_START: u64 = 1 << 20;
/// The most local memory of a thread, as on GPUs.
pub(crate) const MAX_LOCAL: usize = 512 << 10;
/// An instruction's index has this many bits.
pub(crate) const PC_BITS: u32 = 19;

/// It holds zero.
pub(crate) const ZERO: Register = 0;
/// It takes what is written to `_`.
pub(crate) const SINK: Register = 1;
/// The carry flag.
pub(crate) const CARRY: Register = 2;

/// What a register holds throughout a launch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Constant {
    Number(u64),
    /// The address of one of [`Code::variables`].
    Variable(usize),
    /// What is at this offset in the kernel's parameters.
    Argument(usize, Type),
}

#[derive(Clone, Copy)]
pub(crate) enum Special {
    Thread(usize),
    Threads(usize),
    Block(usize),
    Blocks(usize),
    Lane,
    Warp,
    /// A mask of lanes, from the lane's own bit.
    Lanes(fn(u32) -> u32),
    ActiveMask,
    Clock,
    DynamicShared,
    /// The upper half of the address of [`window::GRID`], or 0 unless the launch is cooperative.
    Grid,
}

/// Where an instruction reads or writes.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) space: Space,
    pub(crate) base: Register,
    pub(crate) offset: u64,
}

/// What an access promises about other threads' accesses.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Strength {
    Plain,
    /// Volatile, and no read of a flag.
    Volatile,
    /// Atomic, or a volatile read that decides whether to go on waiting.
    Strong(Scope),
    /// `atom.cas`, which checks the plain read that comes before it.
    Swap(Scope),
}

/// The threads for which a fence or an atomic holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Block,
    Device,
}

/// A load or a store.
pub(crate) struct Transfer {
    pub(crate) address: Address,
    pub(crate) ty: Type,
    pub(crate) registers: Box<[Register]>,
    pub(crate) strength: Strength,
}

pub(crate) struct Atomic {
    pub(crate) address: Address,
    /// The new value, from the old one and the operands.
    pub(crate) update: fn(Operands, Mode) -> u64,
    pub(crate) mode: Mode,
    pub(crate) spread: Spread,
    pub(crate) to: Register,
    pub(crate) from: [Register; 2],
    pub(crate) strength: Strength,
    /// Whether its result is used. Compilers write `atom` even where it is not.
    pub(crate) polls: bool,
}

/// `cp.async`.
pub(crate) struct AsyncCopy {
    pub(crate) to: Address,
    pub(crate) from: Address,
    pub(crate) bytes: usize,
    /// How many are read. The rest are zeros.
    pub(crate) read: Register,
}

/// Where a function's parameter or result is.
#[derive(Clone)]
pub(crate) struct Slot {
    /// For one in the frame, this holds nothing, and stands for it in [`Code::flows`].
    pub(crate) register: Register,
    /// Its bytes in the function's frame in local memory, unless it is a register.
    pub(crate) frame: Option<Range<usize>>,
}

pub(crate) struct Call {
    /// It holds the function's address.
    pub(crate) target: Register,
    pub(crate) arguments: Vec<Slot>,
    pub(crate) results: Vec<Slot>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reduction {
    Count,
    All,
    Any,
}

/// `bar` and `barrier`.
#[derive(Clone, Copy)]
pub(crate) struct Barrier {
    pub(crate) id: Register,
    /// `None` for the whole block.
    pub(crate) threads: Option<Register>,
    pub(crate) waits: bool,
    /// All threads must be at the same instruction, as for `__syncthreads`.
    pub(crate) is_aligned: bool,
    /// The reduction, its result and its predicate.
    pub(crate) reduction: Option<(Reduction, Register, Register)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Exchange {
    Sync,
    Up,
    Down,
    Butterfly,
    Index,
    All,
    Any,
    Uniform,
    Ballot,
    MatchAny(Type),
    MatchAll(Type),
    Add,
    Min(Type),
    Max(Type),
    And,
    Or,
    Xor,
    Elect,
}

/// An instruction that the lanes of a mask execute together.
#[derive(Clone, Copy)]
pub(crate) struct Collective {
    pub(crate) exchange: Exchange,
    pub(crate) members: Register,
    /// A value and a predicate.
    pub(crate) to: [Register; 2],
    pub(crate) from: [Register; 3],
}

pub(crate) enum Op {
    Compute(Compute),
    Special(Register, Special),
    Load(Transfer),
    Store(Transfer),
    Atomic(Box<Atomic>),
    AsyncCopy(Box<AsyncCopy>),
    CommitCopies,
    /// Until no more than this many groups are pending.
    WaitForCopies(usize),
    Fence(Scope),
    Product(Box<Product>),
    /// It is a fault, with this description, unless all 32 lanes are here and the predicate holds in each.
    Require(Register, &'static str),
    Sleep(Register),
    Branch(u32),
    BranchTable(Register, Box<[u32]>),
    Call(Box<Call>),
    Return,
    Exit,
    Trap,
    Barrier(Barrier),
    Collective(Collective),
}

pub(crate) struct Instruction {
    /// A predicate, and the value that it must have.
    pub(crate) guard: Option<(Register, bool)>,
    pub(crate) op: Op,
}

#[derive(Clone, Copy)]
pub(crate) enum Builtin {
    Printf,
    AssertFail,
    /// A virtual destructor needs it, even where nothing is ever deleted.
    Free,
}

/// A function's local memory.
#[derive(Clone, Copy, Default)]
pub(crate) struct Frame {
    /// It holds the local address of the frame.
    pub(crate) register: Register,
    pub(crate) bytes: usize,
    pub(crate) align: usize,
}

pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) instructions: Range<u32>,
    /// No other function uses them.
    pub(crate) registers: Range<Register>,
    pub(crate) frame: Frame,
    pub(crate) parameters: Vec<Slot>,
    pub(crate) results: Vec<Slot>,
    pub(crate) builtin: Option<Builtin>,
}

/// How a 64-bit register gets its value, for telling which buffer a pointer is derived from.
#[derive(Clone, Copy)]
pub(crate) enum Flow {
    Copy(Register),
    Sum(Register, Register),
    Difference(Register, Register),
    /// It is computed from this one, in a way that makes no pointer of an integer.
    Mix(Register),
    /// It is loaded from the address in this one.
    Load(Register),
    /// It is put together from parts, or comes from a place that is not followed.
    Unknown,
}

pub(crate) struct Variable {
    pub(crate) name: String,
    /// Among the module's.
    pub(crate) index: usize,
    pub(crate) bytes: usize,
    pub(crate) is_constant: bool,
}

/// Where an instruction comes from.
#[derive(Clone, Copy, Default)]
pub(crate) struct Line {
    pub(crate) ptx: u32,
    /// A file's number and a line, which is 0 if it is unknown.
    pub(crate) source: [u32; 2],
    /// The outermost call that it was inlined into.
    pub(crate) caller: [u32; 2],
}

#[derive(Default)]
pub(crate) struct Code {
    pub(crate) instructions: Vec<Instruction>,
    pub(crate) lines: Vec<Line>,
    pub(crate) files: HashMap<u64, String>,
    /// The kernel comes first.
    pub(crate) functions: Vec<Function>,
    /// Which of `functions` has each address.
    pub(crate) addresses: HashMap<u64, usize>,
    pub(crate) registers: Register,
    pub(crate) constants: Vec<(Register, Constant)>,
    pub(crate) flows: Vec<(Register, Flow)>,
    /// The bytes of each of the kernel's parameters.
    pub(crate) parameters: Vec<Range<usize>>,
    /// The global and constant variables that the code names.
    pub(crate) variables: Vec<Variable>,
    /// Each static shared variable's name and size. Dynamic shared memory comes before them.
    pub(crate) shared: Vec<(String, usize)>,
    /// Which of them is the memory that the driver reserves for cooperative groups.
    pub(crate) reserved: Option<usize>,
    pub(crate) max_threads: usize,
    pub(crate) required_threads: Option<[u64; 3]>,
}

impl Code {
    /// The line of an instruction, in words.
    pub(crate) fn place(&self, pc: u32) -> String {
        let Line { ptx, source, caller } = self.lines[pc as usize];
        let named = |[file, line]: [u32; 2]| {
            self.files.get(&file.into()).filter(|_| line != 0).map(|file| format!("{file}:{line}"))
        };
        match (named(source), named(caller)) {
            (Some(source), Some(caller)) => format!("{source} (inlined at {caller})"),
            (Some(only), None) | (None, Some(only)) => only,
            (None, None) => format!("line {ptx} of the PTX"),
        }
    }

    /// Whether control can go from one instruction to another of the same function.
    pub(crate) fn reaches(&self, from: u32, to: u32) -> bool {
        let (mut seen, mut open) = (vec![false; self.instructions.len()], vec![from]);
        while let Some(pc) = open.pop() {
            if pc == to {
                return true;
            }
            if std::mem::replace(&mut seen[pc as usize], true) {
                continue;
            }
            let Instruction { guard, op } = &self.instructions[pc as usize];
            match op {
                Op::Branch(target) => open.push(*target),
                Op::BranchTable(_, targets) => open.extend(targets),
                Op::Return | Op::Exit | Op::Trap => {}
                _ => open.push(pc + 1),
            }
            open.extend(guard.map(|_| pc + 1));
        }
        false
    }
}
