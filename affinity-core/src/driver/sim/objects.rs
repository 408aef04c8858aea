//! Simulated things with a handle, library handles among them.

use super::schedule::{Event, Node};
use super::{Object, Sim, World, enter, world};
use crate::Result;
use crate::driver::host::{Host, HostWork, NextLaunch};
use crate::driver::{Access, Launch, RawStream};

/// A part of an object, if that is of this kind.
macro_rules! pick {
    ($kind:ident $fields:tt => $part:ident) => {
        |object| if let Object::$kind $fields = object { Some($part) } else { None }
    };
}
pub(super) use pick;

impl World {
    pub(super) fn create(&mut self, gpu: usize, object: Object) -> usize {
        let handle = self.new_handle();
        self.objects.insert(handle, (gpu, object));
        handle
    }

    /// A live object of the current device. `pick` says whether it is of the right sort.
    pub(super) fn object<T: ?Sized>(
        &mut self,
        call: &str,
        gpu: Option<usize>,
        handle: usize,
        pick: fn(&mut Object) -> Option<&mut T>,
    ) -> Result<&mut T> {
        let owner =
            self.objects.get_mut(&handle).and_then(|(owner, object)| pick(object).map(|_| *owner));
        match (owner, gpu) {
            (None, _) => Err(self.refuse(call, "the handle was destroyed, or never made")),
            (Some(owner), Some(gpu)) if owner != gpu => Err(self.refuse(
                call,
                format!("the handle is on device {owner}, but device {gpu} is current"),
            )),
            _ => Ok(self
                .objects
                .get_mut(&handle)
                .and_then(|(_, object)| pick(object))
                .expect("it was just found")),
        }
    }

    /// A live event. With `gpu`, it must be that device's.
    pub(super) fn event(
        &mut self,
        call: &str,
        gpu: Option<usize>,
        handle: usize,
    ) -> Result<&mut Event> {
        if self.any_event(call, gpu, handle)?.is_captured {
            return Err(self.refuse(call, "the event was recorded in a capture"));
        }
        self.any_event(call, gpu, handle)
    }

    /// The same, even if it was recorded in a capture.
    pub(super) fn any_event(
        &mut self,
        call: &str,
        gpu: Option<usize>,
        handle: usize,
    ) -> Result<&mut Event> {
        self.object(call, gpu, handle, pick!(Event(event) => event))
    }

    /// The dynamic shared memory that a live function may use.
    pub(super) fn shared_limit(
        &mut self,
        call: &str,
        gpu: usize,
        handle: usize,
    ) -> Result<&mut u32> {
        self.object(call, Some(gpu), handle, pick!(Function { shared, .. } => shared))
    }

    /// Checks a launch. Gives its work, and whether its kernel waits for the one before it.
    pub(super) fn launched(
        &mut self,
        call: &str,
        gpu: usize,
        launch: &Launch<'_>,
    ) -> Result<(HostWork, bool)> {
        if launch.shared > *self.shared_limit(call, gpu, launch.function.0)? {
            return Err(
                self.refuse(call, "it asks for more shared memory than the kernel was allowed")
            );
        }
        let waits = *self.object(
            call,
            Some(gpu),
            launch.function.0,
            pick!(Function { waits, .. } => waits),
        )?;
        let empty = || HostWork::new("an empty kernel", [], |_| {});
        Ok((launch.simulated.cloned().unwrap_or_else(empty), waits))
    }

    /// What a live module was loaded from.
    pub(super) fn image(&mut self, call: &str, gpu: usize, handle: usize) -> Result<&[u8]> {
        let image = self.object(call, Some(gpu), handle, pick!(Module(image) => image))?;
        Ok(image)
    }

    fn busy(&mut self, call: &str, gpu: Option<usize>, handle: usize) -> Result<&mut bool> {
        self.object(call, gpu, handle, pick!(Handle { busy, .. } => busy))
    }

    /// Takes a handle that no call is using.
    fn set_busy(&mut self, call: &str, gpu: usize, handle: usize) -> Result<()> {
        if std::mem::replace(self.busy(call, Some(gpu), handle)?, true) {
            return Err(self.refuse(call, "another call is using the same handle"));
        }
        Ok(())
    }
}

/// Destroys any object of the current device.
pub(super) fn destroy(call: &'static str, handle: usize) -> Result<()> {
    let (mut world, gpu) = enter(call)?;
    world.object(call, Some(gpu), handle, |object| Some(object))?;
    world.objects.remove(&handle);
    Ok(())
}

impl Host for Sim {
    fn enqueue(&self, stream: RawStream, work: HostWork) -> Result<()> {
        let (mut world, gpu) = enter(work.name)?;
        world.enqueue(gpu, None, stream.0, work).map(drop)
    }

    fn enqueue_collective(
        &self,
        name: &'static str,
        stream: RawStream,
        shared: &[Access],
        next_launch: NextLaunch,
    ) -> Result<()> {
        let (mut world, gpu) = enter(name)?;
        let is_mapped =
            |access| world.block_of(access).is_some_and(|at| world.ranges.contains_key(&at));
        if shared.iter().any(is_mapped) && world.stream(name, gpu, stream.0)?.capture.is_some() {
            return Err(world.refuse(name, "NCCL cannot register mapped memory for a graph"));
        }
        world.enqueue_node(gpu, stream.0, Node::Collective(name, shared.to_vec(), next_launch))
    }

    fn create_object(&self, name: &'static str) -> Result<usize> {
        let (mut world, gpu) = enter(name)?;
        Ok(world.create(gpu, Object::Handle { name, busy: false }))
    }

    fn enter_object(&self, name: &'static str, object: usize) -> Result<()> {
        let (mut world, gpu) = enter(name)?;
        world.set_busy(name, gpu, object)
    }

    fn leave_object(&self, object: usize) {
        if crate::base::process::is_running()
            && let Ok(busy) = world().busy("the end of a library call", None, object)
        {
            *busy = false;
        }
    }

    fn destroy_object(&self, name: &'static str, object: usize) -> Result<()> {
        let (mut world, gpu) = enter(name)?;
        world.set_busy(name, gpu, object)?;
        world.objects.remove(&object);
        Ok(())
    }
}
