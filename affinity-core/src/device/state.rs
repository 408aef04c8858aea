//! The states of a device token, and what each may do.

/// The state of a token that anyone may hold. It opens scopes, makes streams and tells properties.
#[derive(Debug)]
pub enum Idle {}

/// The state of the token in a synchronous scope. It may do everything, and stays on its thread.
///
/// It proves that this thread entered the device, not that the device is current: a nested scope
/// or foreign code may have switched since. So each operation asks the driver, and if need be
/// binds, runs and restores.
#[derive(Debug)]
pub enum Bound {}

/// The state of the token in an `async fn`. It keeps the future `Send`, and may do everything but
/// use library handles, for which there is [`run`](crate::Device::run).
#[derive(Debug)]
pub enum Task {}

/// The state of the token in [`capture`](crate::Device::capture). Its work goes into a graph, so it
/// may not wait for that work or move data to or from the host.
#[derive(Debug)]
pub enum Capturing {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::Idle {}
    impl Sealed for super::Bound {}
    impl Sealed for super::Task {}
    impl Sealed for super::Capturing {}
}

/// The states in which a token can queue work.
#[diagnostic::on_unimplemented(
    message = "the device is not bound here",
    label = "this needs a bound device",
    note = "put `#[on_device]` on this function, or call it inside `device.run(|gpu| ..)`"
)]
pub trait Active: sealed::Sealed {}
#[diagnostic::do_not_recommend]
impl Active for Bound {}
#[diagnostic::do_not_recommend]
impl Active for Task {}
#[diagnostic::do_not_recommend]
impl Active for Capturing {}

/// The states that do not rule out library handles.
#[diagnostic::on_unimplemented(
    message = "library handles are only available in a synchronous device scope",
    label = "this token belongs to an `async fn`",
    note = "use the handle inside `gpu.run(|gpu| ..)`, or in a sync `#[on_device]` function"
)]
pub trait Synchronous: sealed::Sealed {}
#[diagnostic::do_not_recommend]
impl Synchronous for Idle {}
#[diagnostic::do_not_recommend]
impl Synchronous for Bound {}
#[diagnostic::do_not_recommend]
impl Synchronous for Capturing {}

/// The states that do not rule out waiting for the device, or exchanging data with the host.
#[diagnostic::on_unimplemented(
    message = "this call cannot be captured into a graph",
    label = "a graph only records work on its own stream",
    note = "upload before the capture, and download or synchronize after a replay",
    note = "a collective can be captured on the token's stream, so leave out `.overlapped()`"
)]
pub trait NotCapturing: sealed::Sealed {}
#[diagnostic::do_not_recommend]
impl NotCapturing for Idle {}
#[diagnostic::do_not_recommend]
impl NotCapturing for Bound {}
#[diagnostic::do_not_recommend]
impl NotCapturing for Task {}

/// The states in which a token can go to another thread.
#[diagnostic::on_unimplemented(
    message = "a bound device token cannot go to another thread",
    label = "the device is bound on this thread only",
    note = "send `gpu.idle()` instead, and bind it there with `#[on_device]` or `run`"
)]
pub trait AnyThread: sealed::Sealed {}
#[diagnostic::do_not_recommend]
impl AnyThread for Idle {}
#[diagnostic::do_not_recommend]
impl AnyThread for Task {}
