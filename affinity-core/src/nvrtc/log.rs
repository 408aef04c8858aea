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

pub(super) fn redeclares_int64(log: &str) -> bool {
    log.lines().any(|line| line.contains("invalid redeclaration") && line.contains("int64_t\""))
}

pub(super) fn does_not_compile(log: &str) -> Error {
    let needs_nvcc = [
        "host function",
        "__host__ function",
        "kernel launch",
        "cannot open source file",
        "Unresolved extern",
    ];
    let hint = if needs_nvcc.iter().any(|sign| log.contains(sign)) {
        "\nNVRTC takes no host code, which is left out only of a source that is checked, and it finds the toolkit's headers through CUDA_HOME"
    } else {
        ""
    };
    let hint = format!(
        "{hint}\nIf nvcc compiles it, build it with `nvcc -ptx`, and pass the result as \
         `#[kernels(file = \"..\", ptx = include_str!(\"..\"))]`"
    );
    let message = format!("the CUDA source does not compile; NVRTC says:\n{log}{hint}");
    Error::new(ErrorKind::Compile, message)
}
