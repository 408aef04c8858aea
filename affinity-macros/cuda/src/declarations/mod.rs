//! As much of C++ as it takes to know a kernel's parameters and a variable's type.

pub mod builtin;
pub mod head;
pub mod outline;
pub mod scan;
pub mod table;
pub mod types;
