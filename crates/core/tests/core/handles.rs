use pvc_tagger_core::handle::{csi_snapshot, csi_volume, in_tree_azure, in_tree_ebs, in_tree_gcp};
use pvc_tagger_core::model::{Kind, ResourceId, Target};

const EFS: &str = "efs.csi.aws.com";
const GCP: &str = "pd.csi.storage.gke.io";

fn is(kind: Kind, id: &str) -> Target {
    Some(Ok(ResourceId::new(kind, id)))
}

#[test]
fn every_ebs_spelling_names_one_volume() {
    for spelling in [
        "vol-0a1",
        "aws://eu-west-1b/vol-0a1",
        "aws:///vol-0a1",
        "aws://eu-west-1b//vol-0a1/",
    ] {
        assert_eq!(
            in_tree_ebs(spelling),
            is(Kind::EbsVolume, "vol-0a1"),
            "{spelling}"
        );
    }
    assert_eq!(
        csi_volume("ebs.csi.eks.amazonaws.com", "vol-0a1", &[]),
        is(Kind::EbsVolume, "vol-0a1")
    );
    assert_eq!(
        csi_snapshot("ebs.csi.aws.com", "snap-0a1"),
        is(Kind::EbsSnapshot, "snap-0a1")
    );
}

#[test]
fn a_node_local_volume_is_skipped_quietly() {
    assert_eq!(
        csi_volume("ebs.csi.aws.com", "local-ebs://dev/xvdbz", &[]),
        None
    );
}

#[test]
fn an_efs_handle_names_its_access_point_or_else_the_file_system() {
    for handle in [
        "fs-1::fsap-2",
        "fs-1:/a/b:fsap-2",
        "efs:fs-1::fsap-2",
        "efs:fs-1:a:fsap-2",
    ] {
        assert_eq!(
            csi_volume(EFS, handle, &[]),
            is(Kind::EfsAccessPoint, "fsap-2"),
            "{handle}"
        );
    }
    for handle in ["fs-1", "fs-1:", "fs-1::", "efs:fs-1:/a", "fs-1:fsap-2"] {
        assert_eq!(
            csi_volume(EFS, handle, &[]),
            is(Kind::EfsFileSystem, "fs-1"),
            "{handle}"
        );
    }
    assert_eq!(
        csi_volume("fsx.csi.aws.com", "fs-1", &[]),
        is(Kind::FsxFileSystem, "fs-1")
    );
    assert_eq!(
        csi_volume("fsx.openzfs.csi.aws.com", "fsvol-1", &[]),
        is(Kind::FsxVolume, "fsvol-1")
    );
}

#[test]
fn in_tree_disks_get_the_ids_that_their_csi_drivers_use() {
    let disk = |place: &str| {
        is(
            Kind::GcpDisk,
            &format!("projects/UNSPECIFIED/{place}/disks/d"),
        )
    };
    assert_eq!(
        in_tree_gcp("d", Some("us-east1-b")),
        disk("zones/us-east1-b")
    );
    assert_eq!(
        in_tree_gcp("d", Some("us-east1-b__us-east1-c")),
        disk("regions/us-east1")
    );
    assert_eq!(in_tree_gcp("d", None), disk("zones/UNSPECIFIED"));
    let uri = "/subscriptions/S/resourceGroups/MC_G/providers/Microsoft.Compute/disks/D";
    assert_eq!(in_tree_azure(uri), is(Kind::AzureDisk, &uri.to_lowercase()));
    assert_eq!(
        csi_volume("disk.csi.azure.com", &uri.to_uppercase(), &[]),
        in_tree_azure(uri)
    );
}

#[test]
fn what_cannot_be_tagged_says_why() {
    let cases = [
        (csi_volume(EFS, "s3files:fs-1::fsap-2", &[]), "S3 Files"),
        (csi_volume(EFS, "fs-1::fsap-2:x", &[]), "not of the form"),
        (in_tree_ebs("i-0123"), "not an EBS volume id"),
        (in_tree_ebs("vol-*"), "not an EBS volume id"),
        (
            csi_volume(GCP, "projects/p/zones/multi-zone/disks/d", &[]),
            "several zones",
        ),
        (
            csi_volume(GCP, "projects/p/zones/z/disks", &[]),
            "not of the form",
        ),
        (
            csi_volume(GCP, "projects/p/zones/../disks/d", &[]),
            "not of the form",
        ),
        (
            csi_volume(GCP, "projects/p/zones/z/disks/d?x=1", &[]),
            "not of the form",
        ),
        (
            in_tree_azure("https://a.blob.core.windows.net/vhds/d.vhd"),
            "unmanaged",
        ),
    ];
    for (target, expected) in cases {
        assert!(
            matches!(&target, Some(Err(why)) if why.to_string().contains(expected)),
            "{target:?}"
        );
    }
    assert_eq!(csi_volume("nfs.csi.k8s.io", "vol-0a1", &[]), None);
}
