//! Writes renewed tokens back to the kubeconfig that they came from, as kubectl does.

use std::fs::{self, File};
use std::io::{self, Write as _};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::REFRESH_TOKEN;

#[derive(Debug, thiserror::Error)]
pub(in crate::cluster::client) enum Error {
    #[error("no kubeconfig file has its refresh token any more")]
    Gone,
    #[error("{}: {}", .0.display(), .1)]
    Unwritable(PathBuf, io::Error),
}

/// Gives `renewed` to every user whose refresh token is `spent`, in the first file that has one.
pub(super) fn replace_tokens(
    files: &[PathBuf],
    spent: &str,
    renewed: &[(&str, String)],
) -> Result<(), Error> {
    for path in files {
        let Some(mut kubeconfig) = read(path) else {
            continue;
        };
        let users = kubeconfig
            .get_mut("users")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten();
        let providers = users.filter_map(|user| user.pointer_mut("/user/auth-provider/config"));
        let mut is_found = false;
        for provider in providers.filter(|provider| provider[REFRESH_TOKEN] == spent) {
            is_found = true;
            for (name, token) in renewed {
                provider[*name] = token.as_str().into();
            }
        }
        if is_found {
            return write(path, &kubeconfig)
                .map_err(|error| Error::Unwritable(path.clone(), error));
        }
    }
    Err(Error::Gone)
}

fn read(path: &Path) -> Option<Value> {
    serde_saphyr::from_slice(&fs::read(path).ok()?).ok()
}

/// Through a draft, so that a full disk or a crash leaves the old file whole.
fn write(path: &Path, kubeconfig: &Value) -> io::Result<()> {
    let text = serde_saphyr::to_string(kubeconfig).map_err(io::Error::other)?;
    let path = path.canonicalize()?;
    let permissions = fs::metadata(&path)?.permissions();
    if permissions.readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let draft = path.with_added_extension(uuid::Uuid::new_v4().to_string());
    let mut file = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)?;
    let mut replace = || {
        file.write_all(text.as_bytes())?;
        file.set_permissions(permissions.clone())?;
        file.sync_all()?;
        fs::rename(&draft, &path)
    };
    replace().inspect_err(|_| _ = fs::remove_file(&draft))
}
