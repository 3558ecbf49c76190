//! From a volume source or snapshot handle to the cloud resource it names.

pub mod gcp;

use crate::model::{Cloud, Kind, Locator, ResourceId, Target, Unusable};

/// What a GCP handle has in place of a project or zone that was never recorded.
pub const UNSPECIFIED: &str = "UNSPECIFIED";

type Parsed = Result<ResourceId, &'static str>;

fn target(cloud: Cloud, handle: &str, parsed: Parsed) -> Target {
    Some(parsed.map_err(|why| {
        Box::new(Unusable {
            cloud,
            handle: handle.to_owned(),
            why,
        })
    }))
}

/// `mount_options` are those of the PV, and may name an EFS access point.
pub fn csi_volume(driver: &str, handle: &str, mount_options: &[String]) -> Target {
    let (cloud, parsed) = match driver {
        // It stands for whichever volume each node has at that device, which is the node's to tag.
        "ebs.csi.aws.com" if handle.starts_with("local-ebs://") => return None,
        "ebs.csi.aws.com" | "ebs.csi.eks.amazonaws.com" => (Cloud::Aws, ebs_volume(handle)),
        "efs.csi.aws.com" => (Cloud::Aws, efs(handle, mount_options)),
        "fsx.csi.aws.com" | "fsx.openzfs.csi.aws.com" => (Cloud::Aws, fsx(handle)),
        "pd.csi.storage.gke.io" => (Cloud::Gcp, gcp_disk(handle)),
        "disk.csi.azure.com" => (Cloud::Azure, azure(Kind::AzureDisk, "disks", handle)),
        _ => return None,
    };
    target(cloud, handle, parsed)
}

/// What the volumes of a StorageClass will be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Provisions {
    Resources(Kind),
    OtherStorage,
    /// They are made by hand, and may be anything.
    Unknown,
}

pub(crate) fn provisions(provisioner: &str) -> Provisions {
    Provisions::Resources(match provisioner {
        "ebs.csi.aws.com" | "ebs.csi.eks.amazonaws.com" | "kubernetes.io/aws-ebs" => {
            Kind::EbsVolume
        }
        "efs.csi.aws.com" => Kind::EfsAccessPoint,
        "fsx.csi.aws.com" => Kind::FsxFileSystem,
        "fsx.openzfs.csi.aws.com" => Kind::FsxVolume,
        "pd.csi.storage.gke.io" | "kubernetes.io/gce-pd" => Kind::GcpDisk,
        "disk.csi.azure.com" | "kubernetes.io/azure-disk" => Kind::AzureDisk,
        "" | "kubernetes.io/no-provisioner" => return Provisions::Unknown,
        _ => return Provisions::OtherStorage,
    })
}

pub fn csi_snapshot(driver: &str, handle: &str) -> Target {
    let (cloud, parsed) = match driver {
        "ebs.csi.aws.com" | "ebs.csi.eks.amazonaws.com" => (
            Cloud::Aws,
            aws(Kind::EbsSnapshot, "snap-", handle).ok_or("is not an EBS snapshot id"),
        ),
        "pd.csi.storage.gke.io" => (Cloud::Gcp, gcp_snapshot(handle)),
        "disk.csi.azure.com" => (
            Cloud::Azure,
            azure(Kind::AzureSnapshot, "snapshots", handle),
        ),
        _ => return None,
    };
    target(cloud, handle, parsed)
}

pub fn in_tree_ebs(volume_id: &str) -> Target {
    target(Cloud::Aws, volume_id, ebs_volume(volume_id))
}

/// `zones` is the PV's zone label: one zone, or a regional disk's zones joined by `__`.
pub fn in_tree_gcp(name: &str, zones: Option<&str>) -> Target {
    let place = match zones.map(|zones| zones.split_once("__").ok_or(zones)) {
        Some(Ok((zone, _))) => format!("regions/{}", gcp::region_of(zone)),
        Some(Err(zone)) if !zone.is_empty() => format!("zones/{zone}"),
        _ => format!("zones/{UNSPECIFIED}"),
    };
    target(
        Cloud::Gcp,
        name,
        gcp_disk(&format!("projects/{UNSPECIFIED}/{place}/disks/{name}")),
    )
}

pub fn in_tree_azure(disk_uri: &str) -> Target {
    target(
        Cloud::Azure,
        disk_uri,
        azure(Kind::AzureDisk, "disks", disk_uri),
    )
}

fn aws(kind: Kind, prefix: &str, id: &str) -> Option<ResourceId> {
    let rest = id.strip_prefix(prefix)?;
    ((1..=40).contains(&rest.len()) && rest.bytes().all(|b| b.is_ascii_alphanumeric()))
        .then(|| ResourceId::new(kind, id))
}

fn ebs_volume(handle: &str) -> Parsed {
    let path = handle.strip_prefix("aws://").map_or(handle, |rest| {
        rest.split_once('/').map_or(rest, |(_zone, path)| path)
    });
    aws(Kind::EbsVolume, "vol-", path.trim_matches('/')).ok_or("is not an EBS volume id")
}

fn efs(handle: &str, mount_options: &[String]) -> Parsed {
    const MALFORMED: &str = "is not of the form [efs:]fs-ID[:PATH[:fsap-ID]]";
    if handle.starts_with("s3files:") {
        return Err("belongs to S3 Files, which is not supported");
    }
    let mut fields = handle.strip_prefix("efs:").unwrap_or(handle).split(':');
    let file_system = fields
        .next()
        .and_then(|id| aws(Kind::EfsFileSystem, "fs-", id))
        .ok_or(MALFORMED)?;
    let access_point = match (fields.nth(1), fields.next()) {
        (None | Some(""), None) => mounted_access_point(mount_options)?,
        (Some(id), None) => Some(aws(Kind::EfsAccessPoint, "fsap-", id).ok_or(MALFORMED)?),
        _ => return Err(MALFORMED),
    };
    Ok(match access_point {
        Some(access_point) => {
            access_point.located(Locator::FileSystem(file_system.as_str().into()))
        }
        None => file_system,
    })
}

/// The EFS driver lowers the case of each option and joins them with commas, so one entry may hold several.
fn mounted_access_point(mount_options: &[String]) -> Result<Option<ResourceId>, &'static str> {
    let options = mount_options.join(",").to_lowercase();
    let mut ids = options
        .split(',')
        .filter_map(|option| option.trim().strip_prefix("accesspoint="));
    let Some(id) = ids.next() else {
        return Ok(None);
    };
    if ids.any(|other| other != id) {
        return Err("comes with mount options that name several access points");
    }
    let access_point = aws(Kind::EfsAccessPoint, "fsap-", id);
    access_point
        .map(Some)
        .ok_or("comes with a mount option that is not of the form accesspoint=fsap-ID")
}

fn fsx(handle: &str) -> Parsed {
    let id =
        aws(Kind::FsxFileSystem, "fs-", handle).or_else(|| aws(Kind::FsxVolume, "fsvol-", handle));
    id.ok_or("is not an FSx file system or volume id")
}

/// The path's segments, unless one could change the meaning of a URL that it is put into.
fn segments(path: &str) -> Vec<&str> {
    let plain = |segment: &str| {
        !segment.trim_matches('.').is_empty()
            && segment
                .chars()
                .all(|c| c.is_alphanumeric() || "-_.:()".contains(c))
    };
    if path.len() <= 1024 && path.split('/').all(plain) {
        path.split('/').collect()
    } else {
        Vec::new()
    }
}

fn gcp_disk(handle: &str) -> Parsed {
    match segments(handle)[..] {
        ["projects", _, "zones", "multi-zone", "disks", _] => {
            Err("names a disk in each of several zones, which is not supported")
        }
        ["projects", _, "zones" | "regions", _, "disks", _] => {
            Ok(ResourceId::new(Kind::GcpDisk, handle))
        }
        _ => Err("is not of the form projects/PROJECT/zones|regions/PLACE/disks/NAME"),
    }
}

fn gcp_snapshot(handle: &str) -> Parsed {
    match segments(handle)[..] {
        ["projects", _, "global", "snapshots" | "images", _] => {
            Ok(ResourceId::new(Kind::GcpSnapshot, handle))
        }
        _ => Err("is not of the form projects/PROJECT/global/snapshots|images/NAME"),
    }
}

/// Azure ids ignore case, so the canonical form is lower case.
fn azure(kind: Kind, collection: &str, handle: &str) -> Parsed {
    let id = handle.to_lowercase();
    match segments(id.strip_prefix('/').unwrap_or_default())[..] {
        [
            "subscriptions",
            _,
            "resourcegroups",
            _,
            "providers",
            "microsoft.compute",
            found,
            _,
        ] if found == collection => {
            Ok(ResourceId::new(kind, &id).located(Locator::Spelling(handle.into())))
        }
        _ if id.starts_with("https://") => Err("is an unmanaged disk, which cannot carry tags"),
        _ => Err("is not the id of a Microsoft.Compute disk or snapshot"),
    }
}
