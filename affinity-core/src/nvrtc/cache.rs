//! NVRTC's output, kept on disk. Any failure here only costs a compile.
//!
//! An entry is one file, named after a hash of its key. It holds a checksum, then the whole key and the output, each part after its
//! length. It is written under another name and renamed, so processes need no lock.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::program::Compiled;
use crate::base::files;

const MOST_BYTES: u64 = 512 << 20;
const MOST_ENTRIES: usize = 4096;
/// No file with another extension is ever removed.
const EXTENSION: &str = "affinity-kernels";

pub(super) struct Cache {
    folder: PathBuf,
    most_bytes: u64,
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

/// Joins parts so that they can be told apart.
pub(super) fn join<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut all = Vec::new();
    for part in parts {
        all.extend((part.len() as u64).to_le_bytes());
        all.extend_from_slice(part);
    }
    all
}

fn split(mut all: &[u8]) -> Option<Vec<&[u8]>> {
    let mut parts = Vec::new();
    while let Some((len, rest)) = all.split_first_chunk() {
        let (part, rest) = rest.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        parts.push(part);
        all = rest;
    }
    Some(parts)
}

impl Cache {
    /// The one that `AFFINITY_CACHE` names, or else the user's.
    pub(super) fn chosen() -> Option<Self> {
        let named =
            |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let users = || {
            let system = named(if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" })
                .filter(|path| path.is_absolute());
            system
                .or_else(|| Some(named("HOME")?.join(".cache")))
                .map(|folder| folder.join("affinity"))
        };
        let folder =
            named("AFFINITY_CACHE").or_else(users).filter(|folder| folder != Path::new("off"))?;
        Some(Self { folder, most_bytes: MOST_BYTES })
    }

    fn path(&self, key: &[u8]) -> PathBuf {
        self.folder.join(format!("{:016x}.{EXTENSION}", hash(key)))
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<Compiled> {
        let path = self.path(key);
        // Opening a pipe would block.
        fs::metadata(&path)
            .ok()
            .filter(|about| about.is_file() && about.len() <= self.most_bytes)?;
        let (mut file, mut bytes) = (File::open(path).ok()?, Vec::new());
        // Another user's entry could hold any code.
        file.metadata().ok().filter(files::is_trusted)?;
        file.read_to_end(&mut bytes).ok()?;
        let (checksum, rest) = bytes.split_first_chunk()?;
        let parts = split(rest).filter(|_| u64::from_le_bytes(*checksum) == hash(rest))?;
        let [own_key, &[is_as_driver_assembles], cubin, ptx, ref instances @ ..] = parts[..] else {
            return None;
        };
        (own_key == key).then_some(())?;
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let instance = |parts: &[&[u8]]| {
            (
                text(parts[0]),
                if parts[1].is_empty() { Err(text(parts[2])) } else { Ok(text(parts[1])) },
            )
        };
        let _ = file.set_modified(SystemTime::now());
        let instances = instances.chunks_exact(3).map(instance).collect();
        Some(Compiled::new(cubin, text(ptx), is_as_driver_assembles != 0, instances))
    }

    pub(super) fn put(&self, key: &[u8], compiled: &Compiled) {
        let instances = compiled.instances.iter().flat_map(|(name, outcome)| {
            [
                name.as_str(),
                outcome.as_ref().map_or("", String::as_str),
                outcome.as_ref().err().map_or("", String::as_str),
            ]
        });
        let parts = [
            key,
            &[compiled.is_as_driver_assembles.into()],
            compiled.cubin(),
            compiled.ptx.as_bytes(),
        ];
        let body = join(parts.into_iter().chain(instances.map(str::as_bytes)));
        let unfinished = self.folder.join(format!("new-{}.{EXTENSION}", files::unique_name()));
        let written = files::private_folders()
            .recursive(true)
            .create(&self.folder)
            .and_then(|()| fs::write(&unfinished, [&hash(&body).to_le_bytes()[..], &body].concat()))
            .and_then(|()| fs::rename(&unfinished, self.path(key)));
        if written.is_err() {
            let _ = fs::remove_file(unfinished);
        }
        self.trim();
    }

    /// Removes the entries that have gone unused for longest.
    fn trim(&self) {
        let paths =
            self.folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let ours = paths.filter(|path| path.extension().is_some_and(|own| own == EXTENSION));
        let about = |path: PathBuf| {
            fs::metadata(&path).ok().map(|about| (about.modified().ok(), about.len(), path))
        };
        let mut entries: Vec<_> = ours.filter_map(about).collect();
        entries.sort_unstable_by(|a, b| b.cmp(a));
        let mut bytes = 0;
        for (index, (_, len, path)) in entries.into_iter().enumerate() {
            if index < MOST_ENTRIES && bytes + len <= self.most_bytes {
                bytes += len;
            } else {
                let _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compiled(cubin: &[u8]) -> Compiled {
        let instances =
            vec![("k<int>".into(), Ok("_Z1k".into())), ("k<no>".into(), Err("why".into()))];
        Compiled::new(cubin, "code\n".into(), true, instances)
    }

    fn new_cache() -> Cache {
        Cache {
            folder: std::env::temp_dir().join(format!("affinity-{}", files::unique_name())),
            most_bytes: 2500,
        }
    }

    #[test]
    #[cfg_attr(miri, ignore = "it uses files")]
    fn only_a_whole_entry_of_the_same_key_is_a_hit() {
        let cache = new_cache();
        for cubin in [&b""[..], b"machine code"] {
            cache.put(b"key", &compiled(cubin));
            assert!(cache.get(b"key") == Some(compiled(cubin)));
        }
        let whole = fs::read(cache.path(b"key")).unwrap();
        fs::write(cache.path(b"other"), &whole).unwrap();
        assert!(cache.get(b"other").is_none());
        for at in 0..whole.len() {
            let mut changed = whole.clone();
            changed[at] ^= 1;
            for damaged in [&changed[..], &whole[..at]] {
                fs::write(cache.path(b"key"), damaged).unwrap();
                assert!(cache.get(b"key").is_none());
            }
        }
        // A file is in the folder's place.
        let unwritable = Cache { folder: cache.path(b"key"), ..cache };
        unwritable.put(b"key", &compiled(b""));
        assert!(unwritable.get(b"key").is_none());
        fs::remove_dir_all(cache.folder).unwrap();
    }

    #[test]
    #[cfg_attr(miri, ignore = "it uses files")]
    fn the_entry_that_has_gone_unused_for_longest_goes() {
        let cache = new_cache();
        for (age, key) in [b"a", b"b"].into_iter().enumerate() {
            cache.put(key, &compiled(&[0; 1000]));
            let long_ago = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(age as u64);
            File::open(cache.path(key)).unwrap().set_modified(long_ago).unwrap();
        }
        fs::write(cache.folder.join("notes.txt"), [0; 5000]).unwrap();
        assert!(cache.get(b"a").is_some());
        cache.put(b"c", &compiled(&[0; 1000]));
        assert_eq!([b"a", b"b", b"c"].map(|key| cache.get(key).is_some()), [true, false, true]);
        assert!(cache.folder.join("notes.txt").exists());
        fs::remove_dir_all(cache.folder).unwrap();
    }
}
