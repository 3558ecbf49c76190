//! Reads Kubernetes objects from files as editors, shells and `kubectl` save them.

use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::error::Error;

const MAX_BYTES: u64 = 64 << 20;

pub struct Manifest {
    pub file: String,
    pub kind: String,
    pub body: Value,
}

/// The objects in a file, in the YAML and JSON files of a directory, or with `-` on standard input.
pub fn read(path: &Path) -> Result<Vec<Manifest>, Error> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
    let fail = |cause: String| Error::Manifest { file: file.clone(), cause };
    if !is_stdin && path.is_dir() {
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = entries.map_err(|error| fail(error.to_string()))?;
        paths.retain(|path| {
            path.is_file() && path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json")
        });
        paths.sort();
        return paths
            .iter()
            .map(|path| read(path))
            .collect::<Result<Vec<_>, _>>()
            .map(|files| files.into_iter().flatten().collect());
    }
    let source: Box<dyn Read> = if is_stdin {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(|error| fail(error.to_string()))?)
    };
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(|error| fail(error.to_string()))?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(fail(format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    let mut manifests = Vec::new();
    for (position, document) in decode(&bytes).and_then(|text| documents(&text)).map_err(fail)?.into_iter().enumerate()
    {
        flatten(document, None, &file, &mut manifests)
            .map_err(|cause| fail(format!("document {} {cause}", position + 1)))?;
    }
    Ok(manifests)
}

/// UTF-8, or the UTF-16 that Windows PowerShell's `>` writes.
fn decode(bytes: &[u8]) -> Result<String, String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (units, odd) = bytes.as_chunks();
        let text = String::from_utf16(&units.iter().copied().map(unit).collect::<Vec<_>>()).ok();
        text.filter(|text| odd.is_empty() && !text.contains('\0'))
            .ok_or_else(|| "it is neither UTF-8 nor valid UTF-16; save it as UTF-8".to_owned())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, _, ..] => utf16(u16::from_be_bytes)?,
        _ => str::from_utf8(bytes).map(str::to_owned).map_err(|error| {
            let line = bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count() + 1;
            format!("line {line} is not valid UTF-8; save the file as UTF-8")
        })?,
    };
    // Files joined by `cat` keep their byte order marks.
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\n\u{feff}", "\n"))
}

fn documents(text: &str) -> Result<Vec<Value>, String> {
    let as_json = text
        .trim_start()
        .starts_with(['{', '['])
        .then(|| serde_json::Deserializer::from_str(text).into_iter().collect());
    if let Some(Ok(documents)) = as_json {
        return Ok(documents);
    }
    // The size limit bounds everything but nesting and aliases, whose limits stay as they are.
    let unlimited = usize::MAX;
    let budget = serde_saphyr::budget! { max_documents: unlimited, max_events: unlimited, max_nodes: unlimited };
    let options = serde_saphyr::options! { budget: budget, with_snippet: false };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|as_yaml| match as_json {
        Some(Err(error)) => format!("invalid JSON: {error}"),
        _ => format!("invalid YAML: {as_yaml}"),
    })
}

/// The items of a typed list, as the API server sends it, have no `kind` of their own.
fn flatten(
    mut document: Value,
    implied_kind: Option<&str>,
    file: &str,
    manifests: &mut Vec<Manifest>,
) -> Result<(), String> {
    let kind = document.get("kind").and_then(Value::as_str).or(implied_kind).map(str::to_owned);
    let item_kind =
        kind.as_deref().and_then(|kind| kind.strip_suffix("List")).filter(|_| document.get("items").is_some());
    match (if item_kind.is_some() { document["items"].take() } else { document }, &kind) {
        (Value::Null, _) => Ok(()),
        (Value::Array(items), _) => items
            .into_iter()
            .try_for_each(|item| flatten(item, item_kind.filter(|kind| !kind.is_empty()), file, manifests)),
        (body @ Value::Object(_), Some(kind)) => {
            manifests.push(Manifest { file: file.to_owned(), kind: kind.clone(), body });
            Ok(())
        }
        (Value::Object(fields), None) if fields.is_empty() => Ok(()),
        _ => Err("is not a Kubernetes object: it has no kind".to_owned()),
    }
}
