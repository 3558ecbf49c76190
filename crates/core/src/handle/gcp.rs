//! The several spellings of one GCP disk.
//!
//! A handle may leave its project or its place [`UNSPECIFIED`]. What is known is filled in, so that volumes of one
//! disk get one id.

use super::{UNSPECIFIED, gcp_disk};
use crate::model::{Kind, Locator, ResourceId};

/// What is known about a disk besides its handle. It counts only where the handle is silent.
#[derive(Clone, Copy, Debug, Default)]
pub struct KnownLocation<'a> {
    pub project: Option<&'a str>,
    pub zone: Option<&'a str>,
    pub region: Option<&'a str>,
}

/// `id` with its gaps filled in. Anything but a GCP disk is returned as it is.
pub fn complete(id: ResourceId, known: KnownLocation<'_>) -> ResourceId {
    let Some(written) = DiskPath::parse(id.as_str()).filter(|_| id.kind() == Kind::GcpDisk) else {
        return id;
    };
    if written.project != UNSPECIFIED && written.place != UNSPECIFIED {
        return id;
    }
    let project = or_known(written.project, known.project);
    let place = or_known(
        written.place,
        known.zone.filter(|_| written.scope == "zones"),
    );
    let path = format!(
        "projects/{project}/{}/{place}/disks/{}",
        written.scope, written.name
    );
    let Ok(completed) = gcp_disk(&path) else {
        return id;
    };
    match known.region.filter(|region| is_region(region)) {
        Some(region) => completed.located(Locator::Region(region.into())),
        None => completed,
    }
}

fn or_known<'a>(written: &'a str, known: Option<&'a str>) -> &'a str {
    known.filter(|_| written == UNSPECIFIED).unwrap_or(written)
}

/// The region that a disk without a place is in, if [`complete`] was told.
pub fn region_to_search(id: &ResourceId) -> Option<&str> {
    if let Some(Locator::Region(region)) = id.locator() {
        Some(region)
    } else {
        None
    }
}

/// `europe-west1` for `europe-west1-b`.
pub fn region_of(zone: &str) -> &str {
    zone.rsplit_once('-').map_or(zone, |(region, _)| region)
}

/// Regions end in a digit, and zones in a letter.
pub fn is_region(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.ends_with(|c: char| c.is_ascii_digit())
        && name
            .chars()
            .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// Whether `spelling` and `id` name a GCP disk, and agree wherever both say something.
pub(crate) fn may_be_same_disk(spelling: &str, id: &ResourceId) -> bool {
    let (Some(one), Some(other)) = (DiskPath::parse(spelling), DiskPath::parse(id.as_str())) else {
        return false;
    };
    let agree = |one: &str, other: &str| one == other || one == UNSPECIFIED || other == UNSPECIFIED;
    one.name == other.name
        && one.scope == other.scope
        && agree(one.project, other.project)
        && agree(one.place, other.place)
}

struct DiskPath<'a> {
    project: &'a str,
    /// `zones` or `regions`.
    scope: &'a str,
    place: &'a str,
    name: &'a str,
}

impl<'a> DiskPath<'a> {
    fn parse(id: &'a str) -> Option<Self> {
        let (project, rest) = id.strip_prefix("projects/")?.split_once('/')?;
        let (scope, rest) = rest.split_once('/')?;
        let (place, name) = rest.split_once("/disks/")?;
        Some(Self {
            project,
            scope,
            place,
            name,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KNOWN: KnownLocation = KnownLocation {
        project: Some("p"),
        zone: Some("us-east1-b"),
        region: Some("us-east1"),
    };
    const FULL: &str = "projects/p/zones/us-east1-b/disks/d";
    const IN_TREE: &str = "projects/UNSPECIFIED/zones/us-east1-b/disks/d";

    fn disk(id: &str) -> ResourceId {
        ResourceId::new(Kind::GcpDisk, id)
    }

    #[test]
    fn only_gaps_are_filled() {
        let cases = [
            (IN_TREE, FULL),
            ("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d", FULL),
            (
                "projects/q/zones/UNSPECIFIED/disks/d",
                "projects/q/zones/us-east1-b/disks/d",
            ),
            (
                "projects/UNSPECIFIED/zones/us-east1-c/disks/d",
                "projects/p/zones/us-east1-c/disks/d",
            ),
            (
                "projects/p/regions/UNSPECIFIED/disks/d",
                "projects/p/regions/UNSPECIFIED/disks/d",
            ),
        ];
        for (written, completed) in cases {
            assert_eq!(complete(disk(written), KNOWN).as_str(), completed);
        }
    }

    #[test]
    fn text_that_could_change_a_url_is_not_filled_in() {
        let written = "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d";
        for text in ["a/b", "..", "a?b1", "a b1", ""] {
            let id = complete(
                disk(written),
                KnownLocation {
                    project: Some(text),
                    zone: Some(text),
                    region: None,
                },
            );
            assert_eq!(id.as_str(), written);
            assert_eq!(
                region_to_search(&complete(
                    id,
                    KnownLocation {
                        region: Some(text),
                        ..KNOWN
                    }
                )),
                None
            );
        }
    }

    #[test]
    fn a_record_opens_under_any_spelling_of_its_disk_and_no_other() {
        let opens = |named: &str, id: &str| may_be_same_disk(named, &disk(id));
        assert!(opens(IN_TREE, FULL));
        assert!(opens(FULL, IN_TREE));
        assert!(!opens(FULL, "projects/q/zones/us-east1-b/disks/d"));
        assert!(!opens(IN_TREE, "projects/p/zones/us-east1-c/disks/d"));
        assert!(!opens(
            IN_TREE,
            "projects/p/zones/us-east1-b/disks/restored"
        ));
        assert!(!opens(
            "projects/p/zones/UNSPECIFIED/disks/d",
            "projects/p/regions/us-east1/disks/d"
        ));
    }
}
