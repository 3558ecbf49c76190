//! What a volume's handle leads to.

use super::{Cloud, ResourceId, quoted};

/// A volume of a cloud we know that nevertheless cannot be tagged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the volume handle {} {why}", quoted(handle))]
pub struct Unusable {
    pub cloud: Cloud,
    pub(crate) handle: String,
    pub(crate) why: &'static str,
}

/// `None` is storage that is none of our business, such as NFS.
pub type Target = Option<Result<ResourceId, Box<Unusable>>>;
