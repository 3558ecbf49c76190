//! Which files the paths stand for, and their text.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Depth, MAX_FILE_BYTES, ManifestError, ManifestMistake, Place, Skipped};
use crate::output;

const STANDARD_INPUT: &str = "-";

/// The files in the order of `paths`, and by name within a directory.
pub fn find(paths: &[PathBuf], depth: Depth) -> Result<(Vec<PathBuf>, Skipped), ManifestError> {
    let mut search = FileSearch {
        depth,
        files: Vec::new(),
        skipped: Skipped::default(),
        entered: HashSet::new(),
    };
    for path in paths {
        if path != Path::new(STANDARD_INPUT) && path.is_dir() {
            search.enter(path)?;
        } else {
            search.files.push(path.clone());
        }
    }
    let FileSearch {
        files,
        mut skipped,
        entered,
        ..
    } = search;
    skipped.directories.retain(|directory| {
        !directory
            .canonicalize()
            .is_ok_and(|real| entered.contains(&real))
    });
    Ok((files, skipped))
}

struct FileSearch {
    depth: Depth,
    files: Vec<PathBuf>,
    skipped: Skipped,
    /// By real path, since links can lead in a circle.
    entered: HashSet<PathBuf>,
}

impl FileSearch {
    fn enter(&mut self, directory: &Path) -> Result<(), ManifestError> {
        let unreadable =
            |error: io::Error| ManifestError::of_file(&directory.to_string_lossy(), error);
        if !self
            .entered
            .insert(directory.canonicalize().map_err(unreadable)?)
        {
            return Ok(());
        }
        for path in entries(directory).map_err(unreadable)? {
            if path.is_dir() {
                match self.depth {
                    Depth::Recursive => self.enter(&path)?,
                    Depth::TopLevel => self.skipped.directories.push(path),
                }
            } else if is_manifest(&path) {
                self.files.push(path);
            }
        }
        Ok(())
    }
}

/// A link that leads nowhere counts, so that reading it says what is missing, unless it is hidden as an editor's lock
/// is. A pipe or a socket does not.
fn is_manifest(path: &Path) -> bool {
    let has_extension = path
        .extension()
        .is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
    let is_hidden = path
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    has_extension && (path.is_file() || !(path.exists() || is_hidden))
}

fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = directory
        .read_dir()?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The file's name for messages, and its text.
pub fn read(path: &Path) -> Result<(Arc<str>, String), ManifestError> {
    read_up_to(path, MAX_FILE_BYTES)
}

pub fn read_up_to(path: &Path, max_bytes: usize) -> Result<(Arc<str>, String), ManifestError> {
    let (file, bytes): (Arc<str>, _) = if path == Path::new(STANDARD_INPUT) {
        (
            output::STANDARD_INPUT.into(),
            read_bounded(io::stdin(), max_bytes),
        )
    } else {
        (
            path.to_string_lossy().into(),
            File::open(path)
                .map_err(ManifestMistake::from)
                .and_then(|file| read_bounded(file, max_bytes)),
        )
    };
    let utf8 = bytes
        .and_then(|bytes| Ok(to_utf8(&bytes)?))
        .map_err(|cause| ManifestError::of_file(&file, cause))?;
    // A YAML parser takes a zero byte for the end, and would pass over the rest.
    let text = match str::from_utf8(&utf8) {
        Ok(text) => text.find('\0').map_or(Ok(text), Err),
        Err(error) => Err(error.valid_up_to()),
    };
    match text {
        // Files joined by `cat` keep their byte order marks, and DOS tools end a file with Ctrl-Z.
        Ok(text) => Ok((
            file,
            text.trim_start_matches('\u{feff}')
                .trim_end_matches('\u{1a}')
                .replace("\n\u{feff}", "\n"),
        )),
        Err(offset) => {
            let line = 1 + super::json::line_breaks(&utf8[..offset]);
            Err(ManifestError::at(
                &Place { file, line },
                ManifestMistake::NotText,
            ))
        }
    }
}

fn read_bounded(source: impl Read, max_bytes: usize) -> Result<Vec<u8>, ManifestMistake> {
    let mut bytes = Vec::new();
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        Err(ManifestMistake::FileTooLarge(max_bytes))
    } else {
        Ok(bytes)
    }
}

/// From UTF-8, or the UTF-16 that Windows PowerShell's `>` writes.
fn to_utf8(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut utf8 = Vec::with_capacity(bytes.len());
    DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .build(bytes)
        .read_to_end(&mut utf8)?;
    Ok(utf8)
}
