//! What NVRTC's log means for the user.

use crate::{Error, ErrorKind};

/// The log's complaints about an instance's name, if it has any. NVRTC quotes the name, respaced.
pub(super) fn complaints(log: &str, instance: &str) -> Option<String> {
    let squeezed = |text: &str| text.replace(char::is_whitespace, "");
    let quoted = format!("expressionwas:\"{}\"", squeezed(instance));
    let verdict = log.lines().find(|line| squeezed(line).ends_with(&quoted))?;
    let place = &verdict[..verdict.find(": ")? + 2];
    let reasons =
        log.lines().filter(|line| line != &verdict).filter_map(|line| line.strip_prefix(place));
    Some(reasons.collect::<Vec<_>>().join("\n"))
}

pub(super) fn does_not_compile(log: &str) -> Error {
    let needs_nvcc =
        ["host function", "__host__ function", "kernel launch", "cannot open source file"];
    let hint = if needs_nvcc.iter().any(|sign| log.contains(sign)) {
        "\nNVRTC takes no host code, and of the system's headers only those that kernels use; it finds the toolkit's \
         through CUDA_HOME. To load a file that needs more, build it with `nvcc -ptx`, and pass the result as \
         `#[kernels(file = \"..\", ptx = include_str!(\"..\"))]`"
    } else {
        ""
    };
    let message = format!("the CUDA source does not compile; NVRTC says:\n{log}{hint}");
    Error::new(ErrorKind::Compile, message)
}
