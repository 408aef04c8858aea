//! The [`Handle`] that each library's handles share, and what a library adds to it.

use cudarc::driver::sys::CUstream;

use super::handle::Handle;
use super::library::Library;
use super::object::Object;
use crate::context::slot::Slot;
use crate::driver::RawStream;
use crate::{ANY, Bound, Device, Result};

/// What a library's handles need besides a stream. Each method runs with the handle's context current.
pub(crate) trait Setup: Library {
    /// What we remember about one handle.
    type State: Default + Send;

    fn workspace_size(_: &Slot) -> usize {
        0
    }

    fn after_new_stream(_: &Object<Self>) -> Result<()> {
        Ok(())
    }

    /// As [`Handle::reset`].
    fn reset(_: &Object<Self>, _: &mut Self::State) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct LibraryHandle<L: Setup> {
    pub(crate) object: Object<L>,
    pub(crate) state: L::State,
}

impl<L: Setup> Handle for LibraryHandle<L> {
    fn create(gpu: &Device<ANY, Bound>) -> Result<Self> {
        let mut object = Object::create(gpu.queue())?;
        object.reserve(gpu.queue(), L::workspace_size(gpu.queue().slot))?;
        Ok(Self { object, state: L::State::default() })
    }

    unsafe fn set_stream(&mut self, stream: CUstream) -> Result<()> {
        if let Some(name) = L::SET_STREAM {
            // SAFETY: the caller vouches for the stream and the context.
            self.object.call(name, |api, raw| unsafe { api.set_stream(raw, stream) })?;
        }
        self.object.stream = RawStream(stream as usize);
        L::after_new_stream(&self.object)
    }

    fn reset(&mut self) -> Result<()> {
        L::reset(&self.object, &mut self.state)
    }
}
