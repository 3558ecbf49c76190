//! Any handle is read without a panic, and no id that comes of it can change the meaning of a URL.

#![no_main]

use pvc_tagger_core::handle;

const DRIVERS: [&str; 5] = [
    "ebs.csi.aws.com",
    "efs.csi.aws.com",
    "fsx.csi.aws.com",
    "pd.csi.storage.gke.io",
    "disk.csi.azure.com",
];

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (name, zones) = text
        .split_once(' ')
        .map_or((text, None), |(name, zones)| (name, Some(zones)));
    let csi = DRIVERS.iter().flat_map(|driver| {
        [
            handle::csi_volume(driver, text, &[]),
            handle::csi_snapshot(driver, text),
        ]
    });
    let in_tree = [
        handle::in_tree_ebs(text),
        handle::in_tree_azure(text),
        handle::in_tree_gcp(name, zones),
    ];
    for id in csi.chain(in_tree).flatten().flatten() {
        assert!(
            !id.as_str().contains(['?', '#', '%', '*', '\\', ' '])
                && !id.as_str().split('/').any(|part| part == "..")
        );
    }
});
