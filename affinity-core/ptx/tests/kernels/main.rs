//! Small kernels that run, and small kernels that are reported.

mod accesses;
mod bad_text;
mod barriers;
mod control;
mod races;
mod rig;
mod unwritten;
