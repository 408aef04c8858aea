//! Noticing that a file which NVRTC may read has changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path};

use super::program::Program;

/// A larger tree of folders takes too long to look through, or has a circle.
const MOST_FILES: usize = 30_000;

/// A hash of the names, sizes and times of these files, and of all that is in these folders. `None` if that is too much.
pub(super) fn of_files<'a>(roots: impl IntoIterator<Item = &'a Path>) -> Option<u64> {
    let (mut unread, mut sum): (Vec<_>, u64) = (roots.into_iter().map(Path::to_owned).collect(), 0);
    for _ in 0..MOST_FILES {
        let Some(path) = unread.pop() else { return Some(sum) };
        let Ok(about) = path.metadata() else { continue };
        if about.is_dir() {
            unread.extend(path.read_dir().ok()?.flatten().map(|entry| entry.path()));
            continue;
        }
        let mut hasher = DefaultHasher::new();
        (&path, about.len(), about.modified().ok()?).hash(&mut hasher);
        #[cfg(unix)]
        {
            use std::os::unix::fs::MetadataExt;
            // A package manager may give every version of a file the same time.
            (about.ctime(), about.ctime_nsec()).hash(&mut hasher);
        }
        sum = sum.wrapping_add(hasher.finish());
    }
    None
}

/// The same for what a program may include from outside the toolkit. `None` if that is not known, or it tells the time.
pub(super) fn of_includes(program: &Program<'_>) -> Option<u64> {
    let is_unknown = |line: &str| {
        let operand = line
            .trim_start()
            .strip_prefix('#')
            .and_then(|rest| rest.trim_start().strip_prefix("include"));
        let Some(name) = operand.and_then(|operand| operand.split(['"', '<', '>']).nth(1)) else {
            return false;
        };
        let (path, beside) = (Path::new(name), Path::new(program.main.0).with_file_name(name));
        let leaves_its_folder =
            path.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir));
        program.headers.iter().all(|header| header.0 != name)
            && (leaves_its_folder || path.is_file() || beside.is_file())
    };
    let varies = |text: &str| {
        text.contains("__TIME__") || text.contains("__DATE__") || text.lines().any(is_unknown)
    };
    if program.texts().any(varies) || program.has_option(["-include", "--pre-include"]) {
        return None;
    }
    of_files(program.folders())
}
