//! Noticing that a file which NVRTC may read has changed.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Component, Path, PathBuf};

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
        let Some(operand) = line
            .trim_start()
            .strip_prefix('#')
            .and_then(|rest| rest.trim_start().strip_prefix("include"))
        else {
            return false;
        };
        // A macro may name any file.
        let Some(name) = operand.split(['"', '<', '>']).nth(1) else { return true };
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
    // A header in one of its folders may name one outside them.
    let (mut unread, mut seen): (Vec<_>, _) =
        (program.texts().map(|text| (text.to_owned(), None)).collect(), HashSet::new());
    while let Some((text, folder)) = unread.pop().filter(|_| program.folders().next().is_some()) {
        for name in text
            .lines()
            .filter(|line| line.contains("include"))
            .filter_map(|line| line.split(['"', '<', '>']).nth(1))
        {
            let places = folder.iter().map(PathBuf::as_path).chain(program.folders());
            for path in places
                .filter_map(|place| place.join(name).canonicalize().ok())
                .filter(|path| path.is_file() && seen.insert(path.clone()))
            {
                let text = String::from_utf8_lossy(&std::fs::read(&path).ok()?).into_owned();
                let is_computed = |line: &str| is_unknown(line) && !line.contains(['"', '<']);
                (!text.lines().any(is_computed) && !text.contains("__TIME__")).then_some(())?;
                unread.push((text, path.parent().map(Path::to_owned)));
            }
        }
    }
    of_files(program.folders().chain(seen.iter().map(PathBuf::as_path)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_outside_the_folders_counts() {
        let root = std::env::temp_dir().join(format!("affinity-stamp-{}", std::process::id()));
        std::fs::create_dir_all(root.join("sub")).unwrap();
        std::fs::write(root.join("sub/a.h"), "#include \"../v.h\"").unwrap();
        let option = format!("-I{}", root.join("sub").display());
        let of = |text| {
            of_includes(&Program {
                main: ("k.cu", text),
                headers: &[],
                options: &[&option],
                instances: &[],
            })
        };
        let stamps = ["1", "22"].map(|value| {
            std::fs::write(root.join("v.h"), value).map(|()| of("#include <a.h>")).unwrap()
        });
        assert!(stamps[0].is_some() && stamps[0] != stamps[1]);
        assert_eq!(of("#include HEADER"), None);
        std::fs::remove_dir_all(root).unwrap();
    }
}
