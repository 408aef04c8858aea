//! Handing one call's arguments to the generated code.

use super::inputs::{Inputs, Role};
use crate::__private::data::KernelValue;
use crate::__private::fields::Field;
use crate::kernel::Arg;
use crate::memory::region::Region;
use crate::{DeviceSlice, Error, Grid, Result};

/// A struct with buffers that a test can make up.
#[diagnostic::on_unimplemented(
    message = "`tests` cannot make up a `{Self}`",
    label = "it, or a struct in it, does not derive `KernelStruct` in this crate",
    note = "move the struct into this crate, or declare this kernel in a block without `tests`"
)]
pub trait Drawn<'a> {
    /// Takes each field from `trial`.
    fn drawn(trial: &mut Trial<'a>, name: &str) -> Self;
}

/// What becomes of a call that meets its conditions.
pub(super) type Launch<'a> = &'a mut dyn FnMut(&Grid, &[Arg<'_, 0>]);

/// One call. The generated code takes its arguments from here, and treats them as the `safe fn` does.
pub struct Trial<'a> {
    mode: Mode<'a>,
    next: usize,
    /// How many conditions have held.
    pub(super) held: usize,
    /// A value whose bytes are not valid for its type.
    invalid: Option<String>,
}

enum Mode<'a> {
    /// It notes what is taken, and gives zeros.
    Learn(&'a mut Inputs),
    Give {
        inputs: &'a Inputs,
        numbers: &'a [i128],
        /// One for each input.
        regions: std::slice::IterMut<'a, Region>,
        launch: Launch<'a>,
    },
}

impl<'a> Trial<'a> {
    pub(super) fn learning(inputs: &'a mut Inputs) -> Self {
        Self { mode: Mode::Learn(inputs), next: 0, held: 0, invalid: None }
    }

    pub(super) fn giving(
        inputs: &'a Inputs,
        numbers: &'a [i128],
        regions: &'a mut [Region],
        launch: Launch<'a>,
    ) -> Self {
        let mode = Mode::Give { inputs, numbers, regions: regions.iter_mut(), launch };
        Self { mode, next: 0, held: 0, invalid: None }
    }

    /// The next input's bytes if it is a value, and its region unless it is a `None`.
    fn take<T>(
        &mut self,
        name: &str,
        role: Role,
        field: &Field,
    ) -> (Vec<u8>, Option<&'a mut Region>) {
        self.next += 1;
        match &mut self.mode {
            Mode::Learn(inputs) => {
                inputs.add(name, role, size_of::<T>(), field);
                (vec![0; size_of::<T>()], Some(Box::leak(Box::new(Region::on_no_device(0, 0)))))
            }
            Mode::Give { inputs, numbers, regions, .. } => {
                let input = &inputs.all[self.next - 1];
                let value = if role == Role::Value { input.value(numbers) } else { Vec::new() };
                (value, regions.next().filter(|_| !input.is_absent(numbers)))
            }
        }
    }

    /// A value passed by copy.
    ///
    /// # Panics
    ///
    /// If no simple pattern of bytes is a `T`.
    pub fn value<T: KernelValue>(&mut self, name: &str, field: &Field) -> T {
        T::from_bytes(&self.take::<T>(name, Role::Value, field).0).unwrap_or_else(|| {
            self.invalid = Some(name.to_owned());
            let mut patterns = (0..=u8::MAX).flat_map(|byte| {
                [1, size_of::<T>()]
                    .map(|count| [vec![byte; count], vec![0; size_of::<T>() - count]].concat())
            });
            let any = patterns.find_map(|bytes| T::from_bytes(&bytes));
            any.unwrap_or_else(|| panic!("`tests` cannot make up a value for `{name}`"))
        })
    }

    /// A buffer to read, which is a `None` only if it is `optional`.
    pub fn read<const N: usize, T>(
        &mut self,
        name: &str,
        element: &Field,
        optional: bool,
    ) -> Option<&'a DeviceSlice<N, T>> {
        let region = self.take::<T>(name, Role::Buffer { write: false, optional }, element).1;
        region.map(|region| DeviceSlice::new(region))
    }

    /// The same, to write.
    pub fn write<const N: usize, T>(
        &mut self,
        name: &str,
        element: &Field,
        optional: bool,
    ) -> Option<&'a mut DeviceSlice<N, T>> {
        let region = self.take::<T>(name, Role::Buffer { write: true, optional }, element).1;
        region.map(DeviceSlice::new_mut)
    }

    /// A variable of the block, which the launch then finds with any value.
    pub fn variable<T>(&mut self, name: &str, field: &Field) {
        self.take::<T>(name, Role::Variable, field);
    }

    /// Notes that `param` is the length of these buffers.
    pub fn length(&mut self, param: &str, buffers: &[&str]) {
        if let Mode::Learn(inputs) = &mut self.mode {
            inputs.tie(param, buffers);
        }
    }

    /// Ends the arguments. It is an error if there is no call to go on with.
    pub fn start(&mut self) -> Result<()> {
        match (&self.mode, &self.invalid) {
            (Mode::Learn(_), _) => Err(Error::invalid("there is no call yet")),
            (_, Some(name)) => Err(Error::invalid(format!("`{name}` is not a valid value"))),
            _ => {
                self.holds();
                Ok(())
            }
        }
    }

    /// Notes that one more condition holds.
    pub fn holds(&mut self) {
        self.held += 1;
    }

    /// Stands for the launch.
    pub fn launch(&mut self, grid: &Grid, args: &[Arg<'_, 0>]) {
        if let Mode::Give { launch, .. } = &mut self.mode {
            launch(grid, args);
        }
    }
}
