//! What the ranks' parts of a value are to each other.

#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    Copies,
    Pieces,
    Terms,
}
