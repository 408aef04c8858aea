//! Reading PTX's text. Nothing here knows what an instruction does.

pub(crate) mod declaration;
mod expression;
pub(crate) mod lex;
pub(crate) mod outline;
pub(crate) mod statement;
