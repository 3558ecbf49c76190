//! `crd`: prints the TagPolicy CustomResourceDefinition.

use kube::CustomResourceExt;

use super::{Error, ExitStatus};
use crate::cluster::policy::TagPolicy;
use crate::output;

pub fn run() -> Result<ExitStatus, Error> {
    let yaml = serde_saphyr::to_string(&TagPolicy::crd())
        .map_err(|error| output::Error::from(std::io::Error::other(error)))?;
    output::print(&yaml)?;
    Ok(ExitStatus::Clean)
}
