//! Global and constant memory: the launch's views, and the allocations that other pointers lead to.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::marks::{Causes, Marks};
use super::origins::Origin;
use super::shadow::Shadow;
use crate::launch::Memory;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Buffer,
    BufferMut,
    Constant,
    Variable,
    Shared,
    DynamicShared,
    /// No argument or variable: a pointer led to it.
    Allocation,
}

/// Addresses that are all treated alike.
pub(super) struct Region<'a> {
    pub(super) name: &'a str,
    pub(super) sort: Sort,
    pub(super) start: u64,
    pub(super) len: usize,
    /// The size of an element, for messages.
    element: usize,
}

impl<'a> Region<'a> {
    pub(super) fn new(name: &'a str, sort: Sort, start: u64, len: usize, element: usize) -> Self {
        Self { name, sort, start, len, element: element.max(1) }
    }

    #[inline]
    pub(super) fn holds(&self, address: u64, bytes: usize) -> bool {
        self.len
            .checked_sub(bytes)
            .is_some_and(|last| address.wrapping_sub(self.start) <= last as u64)
    }

    #[inline]
    pub(super) fn is_writable(&self) -> bool {
        !matches!(self.sort, Sort::Buffer | Sort::Constant)
    }

    fn addresses(&self) -> std::ops::Range<u64> {
        self.start..self.start + self.len as u64
    }

    fn distance(&self, address: u64) -> u64 {
        self.start.abs_diff(address).min(self.start.wrapping_add(self.len as u64).abs_diff(address))
    }

    /// Some bytes at an address, in the region's terms.
    pub(super) fn describe(&self, address: u64, bytes: usize) -> String {
        let (offset, element) =
            (i128::from(address.wrapping_sub(self.start) as i64), self.element as i128);
        let (first, last) =
            (offset.div_euclid(element), (offset + bytes as i128 - 1).div_euclid(element));
        let unit =
            if matches!(self.sort, Sort::Buffer | Sort::BufferMut) { "element" } else { "byte" };
        let part = if first == last {
            format!("{unit} {first}")
        } else {
            format!("{unit}s {first} to {last}")
        };
        match self.sort {
            Sort::Buffer | Sort::BufferMut => format!("{part} of `{}`", self.name),
            Sort::Constant | Sort::Variable => {
                format!("{part} of the variable `{}`", plain(self.name))
            }
            Sort::Shared => format!("{part} of the shared variable `{}`", plain(self.name)),
            Sort::DynamicShared => format!("{part} of dynamic shared memory"),
            Sort::Allocation => format!("{part} of the memory at {:#x}", self.start),
        }
    }

    /// The same, for bytes that are not all inside it.
    pub(super) fn describe_outside(&self, address: u64, bytes: usize) -> String {
        let part = self.describe(address, bytes);
        match self.sort {
            Sort::Buffer | Sort::BufferMut if self.start == 0 => {
                format!("{part}, which is null or empty")
            }
            Sort::Buffer | Sort::BufferMut => {
                format!("{part}, which has {} elements", self.len / self.element)
            }
            _ => format!("{part}, which has {} bytes", self.len),
        }
    }
}

/// The last name in a mangled one, which for a variable is its own.
fn plain(symbol: &str) -> &str {
    let ends = [
        symbol,
        symbol.trim_end_matches('E'),
        symbol.rsplit_once('_').map_or("", |(name, _)| name),
    ];
    let last = |name| {
        let name: &str = name;
        (1..name.len()).rev().find_map(|start| {
            let (before, word) = name.split_at_checked(start)?;
            (before.ends_with(&word.len().to_string())
                && !word.starts_with(|c: char| c.is_ascii_digit()))
            .then_some(word)
        })
    };
    symbol.starts_with("_Z").then(|| ends.into_iter().find_map(last)).flatten().unwrap_or(symbol)
}

pub(super) struct View<'a> {
    pub(super) region: Region<'a>,
    pub(super) bytes: &'a [Cell<u8>],
    pub(super) shadow: Shadow,
    /// `None` until it is first used.
    marks: Option<Marks>,
}

pub(super) struct Global<'a> {
    /// The buffers, the variables, then what has been found.
    pub(super) views: Vec<View<'a>>,
    /// The index of each that has been found, by its start.
    found: BTreeMap<u64, usize>,
    memory: Option<&'a dyn Memory>,
}

impl<'a> Global<'a> {
    pub(super) fn new(memory: Option<&'a dyn Memory>) -> Self {
        Self { views: Vec::new(), found: BTreeMap::new(), memory }
    }

    pub(super) fn add(&mut self, region: Region<'a>, bytes: &'a [Cell<u8>]) -> usize {
        self.views.push(View { shadow: Shadow::new(region.start), region, bytes, marks: None });
        self.views.len() - 1
    }

    /// A view's bytes, its record of accesses if it can be written, and its marks.
    #[inline]
    pub(super) fn open(
        &mut self,
        index: usize,
        causes: &mut Causes,
    ) -> (&'a [Cell<u8>], Option<&mut Shadow>, &mut Marks) {
        let (View { region, bytes, shadow, marks }, memory) = (&mut self.views[index], self.memory);
        let marks = marks.get_or_insert_with(|| {
            let parts = memory.map(|memory| memory.unwritten(region.addresses()));
            Marks::of(parts.unwrap_or_default(), region.addresses(), causes)
        });
        (bytes, region.is_writable().then_some(shadow), marks)
    }

    /// Tells the caller what is unwritten now.
    pub(super) fn hand_back(&self, causes: &Causes) {
        for View { region, marks, .. } in self.views.iter().filter(|view| view.region.is_writable())
        {
            if let (Some(memory), Some(marks)) = (self.memory, marks) {
                memory.set_unwritten(
                    region.addresses(),
                    marks.parts(region.start, region.element, causes),
                );
            }
        }
    }

    /// The allocation that holds an address, from that address on.
    pub(super) fn rest_of_allocation(&self, address: u64) -> Result<&'a [Cell<u8>], String> {
        self.allocation(address).map(|(start, bytes)| &bytes[(address - start) as usize..])
    }

    fn allocation(&self, address: u64) -> Result<(u64, &'a [Cell<u8>]), String> {
        let found = self.memory.map(|memory| memory.allocation(address)).transpose()?;
        let holds = |(start, bytes): &(u64, &[_])| {
            (*start..start.saturating_add(bytes.len() as u64)).contains(&address)
        };
        found.filter(holds).ok_or_else(|| "in no buffer".to_owned())
    }

    fn among(&self, mut mask: u64) -> impl Iterator<Item = (usize, &Region<'a>)> {
        std::iter::from_fn(move || {
            let index = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
            mask &= mask - 1;
            Some((index, &self.views[index].region))
        })
    }

    /// The view that holds an access. The error describes the bytes that none holds.
    #[inline]
    pub(super) fn find(
        &mut self,
        origin: Origin,
        address: u64,
        bytes: usize,
    ) -> Result<usize, String> {
        let own = self.among(origin.views).find(|(_, region)| region.holds(address, bytes));
        match own {
            Some((index, _)) => Ok(index),
            None => self.find_elsewhere(origin, address, bytes),
        }
    }

    fn find_elsewhere(
        &mut self,
        origin: Origin,
        address: u64,
        bytes: usize,
    ) -> Result<usize, String> {
        let nearest =
            self.among(origin.views).map(|one| one.1).min_by_key(|region| region.distance(address));
        if let Some(nearest) = nearest.filter(|_| origin.is_confined()) {
            return Err(nearest.describe_outside(address, bytes));
        }
        let named = &self.views[..self.views.len() - self.found.len()];
        let found = self.found.range(..=address).next_back().map(|(_, &index)| index);
        let holder = |bytes| {
            (0..named.len())
                .chain(found)
                .find(|&index| self.views[index].region.holds(address, bytes))
        };
        if let Some(index) = holder(bytes) {
            return Ok(index);
        }
        if let Some(index) = holder(1) {
            return Err(self.views[index].region.describe_outside(address, bytes));
        }
        let (start, all) = self.allocation(address).map_err(|what| {
            let tables: Vec<_> =
                self.among(origin.tables).map(|(_, table)| format!("`{}`", table.name)).collect();
            let source = if tables.is_empty() {
                String::new()
            } else {
                format!(", from a pointer in {}", tables.join(" or "))
            };
            let near = named
                .iter()
                .map(|view| &view.region)
                .find(|near| near.len > 0 && near.distance(address) < 128);
            match near {
                Some(near) if tables.is_empty() => near.describe_outside(address, bytes),
                _ if address < 1 << 16 => {
                    format!("address {address:#x}{source}, which is a null pointer or close to one")
                }
                _ => format!("address {address:#x}{source}, which is {what}"),
            }
        })?;
        // The views keep their own rights and their own record of accesses.
        let (mut low, mut high) = (start, start + all.len() as u64);
        for Region { start, len, .. } in
            named.iter().map(|view| &view.region).filter(|region| region.len > 0)
        {
            if *start > address {
                high = high.min(*start);
            } else {
                low = low.max(start + *len as u64);
            }
        }
        let part = &all[(low - start) as usize..(high - start) as usize];
        let region = Region::new("", Sort::Allocation, low, part.len(), 1);
        if !region.holds(address, bytes) {
            return Err(region.describe_outside(address, bytes));
        }
        let index = self.add(region, part);
        self.found.insert(low, index);
        Ok(index)
    }
}
