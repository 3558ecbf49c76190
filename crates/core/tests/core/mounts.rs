//! What mount options add to a volume's handle.

use pvc_tagger_core::handle::csi_volume;
use pvc_tagger_core::model::Locator;

/// The id and the file system of the resource, or `None` if the volume is unusable.
fn efs(handle: &str, options: &[&str]) -> Option<String> {
    let options: Vec<String> = options.iter().map(ToString::to_string).collect();
    let id = csi_volume("efs.csi.aws.com", handle, &options)
        .expect("it is a known driver")
        .ok()?;
    let file_system = if let Some(Locator::FileSystem(id)) = id.locator() {
        id
    } else {
        "-"
    };
    Some(format!("{id} {file_system}"))
}

#[test]
fn an_access_point_comes_from_the_handle_or_else_from_the_mount_options() {
    let cases: [(&str, &[&str], Option<&str>); 10] = [
        ("fs-1", &["tls"], Some("fs-1 -")),
        ("efs:fs-1::fsap-2", &[], Some("fsap-2 fs-1")),
        ("fs-1", &["tls", "accesspoint=fsap-2"], Some("fsap-2 fs-1")),
        (
            "efs:fs-1:/data",
            &["AccessPoint=FSAP-2A"],
            Some("fsap-2a fs-1"),
        ),
        (
            "fs-1",
            &["tls, accesspoint=fsap-2,iam"],
            Some("fsap-2 fs-1"),
        ),
        (
            "fs-1",
            &["accesspoint=fsap-2", "accesspoint=fsap-2"],
            Some("fsap-2 fs-1"),
        ),
        ("fs-1::fsap-2", &["accesspoint=fsap-3"], Some("fsap-2 fs-1")),
        ("fs-1", &["accesspoint=fsap-2", "accesspoint=fsap-3"], None),
        ("fs-1", &["accesspoint="], None),
        ("s3files:fs-1", &["accesspoint=fsap-2"], None),
    ];
    for (handle, options, expected) in cases {
        assert_eq!(
            efs(handle, options).as_deref(),
            expected,
            "{handle} with {options:?}"
        );
    }
}

#[test]
fn other_drivers_have_no_access_points() {
    let target = csi_volume(
        "fsx.csi.aws.com",
        "fs-1",
        &["accesspoint=fsap-2".to_owned()],
    );
    assert_eq!(
        target
            .and_then(Result::ok)
            .map(|id| id.to_string())
            .as_deref(),
        Some("fs-1")
    );
}
